// The options by which Chart.js lays out an axis that chart.py describes.
"use strict";
GW.axes = (() => {
  const { format } = GW;
  const PIXELS_PER_NAME = 16;
  const MOST_ON_TWO_LINES = 40;
  const FEWEST_LETTERS = 8;
  const MOST_LETTERS = 48;
  const ruler = document.createElement("canvas").getContext("2d");

  function widthOf(text, font) {
    ruler.font = font;
    return ruler.measureText(text).width;
  }

  /** Lines no wider than `room`, but for words that are wider. */
  function wrap(text, room, font) {
    const lines = [];
    for (const word of text.split(/(?<=[ _])/)) {
      if (lines.length && widthOf((lines.at(-1) + word).trim(), font) <= room) lines[lines.length - 1] += word;
      else lines.push(word);
    }
    return lines.map((line) => line.trim());
  }

  /** As `told_apart` in chart.py: names that would be shortened alike show where they differ. */
  function toldApart(names, most) {
    const head = Math.floor(most / 3);
    const short = new Map();
    const alike = new Map();
    for (const name of new Set(names)) {
      const text = format.short(name, most);
      alike.set(text, [...(alike.get(text) ?? []), name]);
    }
    for (const [text, group] of alike) {
      let common = 0;
      while (common < group[0].length && group.every((name) => name[common] === group[0][common])) common++;
      const start = Math.max(common - Math.floor(head / 2), head);
      const rests = group.map((name) => `${name.slice(0, head)}…${format.short(name.slice(start), most - head - 1)}`);
      const texts = group.length === 1 ? [text] : new Set(rests).size === group.length ? rests : group;
      group.forEach((name, at) => short.set(name, texts[at]));
    }
    return names.map((name) => short.get(name));
  }

  const widest = (texts, font) => texts.reduce((most, text) => Math.max(most, widthOf(text, font)), 0);

  function fitted(names, room, font) {
    for (let most = MOST_LETTERS; ; most -= 2) {
      const texts = toldApart(names, most);
      if (most <= FEWEST_LETTERS || widest(texts, font) <= room) return texts;
    }
  }

  /** Chart.js has no scale of log(1 + value), so such an axis is a linear one of those logarithms. */
  const placer = (axis) => (axis.scale === "log1p" ? Math.log1p : (value) => value);

  /** The ends of an axis, whose values are at `side` and `side + 1` in each box. */
  function ends(axis, marks, side) {
    const [forth, back] = axis.scale === "log" ? [Math.log, Math.exp] : [placer(axis), (value) => value];
    let low = axis.zero ? 0 : Infinity;
    let high = axis.zero ? 0 : -Infinity;
    for (const mark of axis.low === undefined || axis.high === undefined ? marks : []) {
      for (const row of mark.rows) {
        const corners = GW.marks.box(mark, row);
        for (let at = side; at < side + 2; at++) {
          const value = forth(corners[at]);
          if (!Number.isFinite(value)) continue;
          low = Math.min(low, value);
          high = Math.max(high, value);
        }
      }
    }
    if (low > high) low = high = 0;
    if (low === high) high += 1;
    const margin = axis.margin * (high - low);
    return { min: back(axis.low === undefined ? low - margin : forth(axis.low)), max: back(axis.high === undefined ? high + margin : forth(axis.high)) };
  }

  /** Round numbers between the ends: up to about `most` of them, but never so few that the scale is lost. */
  function roundTicks({ min, max }, most, isWhole) {
    const power = 10 ** Math.floor(Math.log10(max - min));
    const steps = [0.1, 0.2, 0.5, 1, 2, 5].map((step) => step * power).filter((step) => !isWhole || step >= 1);
    const choices = (steps.length ? steps : [1]).map((step) => {
      const first = Math.ceil(min / step - 1e-9);
      return GW.range(Math.floor(max / step + 1e-9) - first + 1).map((at) => ({ value: Number(((first + at) * step).toPrecision(12)) }));
    });
    const enough = choices.filter(({ length }) => length >= 2);
    return enough.find(({ length }) => length <= Math.min(most + 1, 8)) ?? enough.at(-1) ?? choices[0];
  }

  /** Names along the bottom lie flat on up to three lines, or else stand upright and may be thinned. */
  function namesAlong(names, { length, room, font }) {
    const slot = length / names.length - 6;
    const lines = slot > 24 ? names.map((name) => wrap(name, slot, font)) : null;
    if (lines?.every((each) => each.length <= 3) && widest(lines.flat(), font) <= slot) return { texts: lines, turn: 0, step: 1 };
    if (slot > room) return { texts: fitted(names, slot, font), turn: 0, step: 1 };
    return { texts: fitted(names, room, font), turn: 90, step: Math.ceil((12 * names.length) / length) };
  }

  const takeTwoLines = (names, room, font) => names.length <= MOST_ON_TWO_LINES && widest(names, font) > room;

  /** Names down the side take a second line before they are shortened. */
  function namesDown(names, { room, font }) {
    if (!takeTwoLines(names, room, font)) return { texts: fitted(names, room, font) };
    const texts = fitted(names, 1.9 * room, font).map((text) => {
      const lines = wrap(text, room, font);
      const half = Math.ceil(text.length / 2);
      return lines.length <= 2 && widest(lines, font) <= room ? lines : [text.slice(0, half), text.slice(half)];
    });
    return { texts };
  }

  function writeNames(options, names, side, { length, room, font }) {
    const { texts, turn = 0, step = 1 } = (side ? namesDown : namesAlong)(names, { length, room, font });
    options.afterBuildTicks = (built) => (built.ticks = GW.range(names.length).filter((at) => at % step === 0).map((value) => ({ value })));
    Object.assign(options.ticks, { autoSkip: false, maxTicksLimit: undefined, minRotation: turn, maxRotation: turn, callback: (at) => texts[at] });
    // Chart.js would give the names a fixed share of the chart, and cut off the rest.
    const depth = widest(texts.flat(), font) + 14 + 16 * options.title.text.length + (options.title.display ? 8 : 0);
    if (side || turn) options.afterFit = (built) => (built[side ? "width" : "height"] = depth);
    return depth;
  }

  /** `side` is 0 for x and 2 for y. The axis has about this `length`, and this `room` for names. */
  function scale(axis, marks, side, { length, room, look }) {
    const font = (size) => ({ family: look.family, size });
    const title = axis.title ? wrap(format.short(axis.title, 90), length, `12px ${look.family}`) : [];
    const options = {
      type: axis.scale === "log" ? "logarithmic" : "linear",
      ...ends(axis, marks, side),
      reverse: Boolean(axis.reverse),
      offset: false,
      title: { display: title.length > 0, text: title, font: font(12), color: look.muted },
      grid: { color: look.missing, display: !axis.names },
      border: { color: look.quiet },
      ticks: {
        font: font(11), color: look.muted, maxTicksLimit: 8, maxRotation: 0, includeBounds: false, autoSkipPadding: 8,
      },
    };
    if (axis.ticks) {
      const inside = axis.ticks.filter((tick) => placer(axis)(tick) >= options.min && placer(axis)(tick) <= options.max);
      const texts = new Map(inside.map((tick) => [placer(axis)(tick), format.count(tick)]));
      options.afterBuildTicks = (built) => (built.ticks = [...texts.keys()].map((value) => ({ value })));
      Object.assign(options.ticks, { maxTicksLimit: undefined, callback: (value) => texts.get(value) });
    } else if (axis.names) {
      return { options, depth: writeNames(options, axis.names, side, { length, room, font: `11px ${look.family}` }) };
    } else if (axis.scale === "log") {
      options.afterBuildTicks = (built) => {
        const powers = built.ticks.filter(({ value }) => Number(value.toExponential(3).split("e")[0]) === 1);
        if (powers.length > 1) built.ticks = powers;
      };
      options.ticks.callback = (value) => (value < 1e-3 ? value.toExponential(0) : String(Number(value.toPrecision(3))));
    } else if (axis.numbers === "percent") {
      options.ticks.callback = (value) => `${Number((100 * value).toPrecision(6))}%`;
    }
    if (axis.scale === "linear" && !axis.ticks) {
      options.ticks.autoSkip = false;
      options.ticks.callback ??= (value) => value.toLocaleString("en-US", { maximumSignificantDigits: 10 }).replace("-", "−");
      options.afterBuildTicks = (built) => (built.ticks = roundTicks(options, length / (side ? 32 : 55), axis.numbers === "whole"));
    }
    return { options, depth: 60 };
  }

  const roomOnLeft = (remarks, width) => (remarks.length ? 0.34 : 0.45) * width - 14;

  /** All scales of a figure of this size. */
  function scales({ x, y, marks, remarks }, width, height, look) {
    const upright = (axis, room) => scale(axis, marks, 2, { length: height - 50, room, look });
    const left = upright(y, roomOnLeft(remarks, width));
    const right = remarks.length ? upright({ ...y, title: "", names: remarks }, roomOnLeft(remarks, width)) : { depth: 0 };
    const bottom = scale(x, marks, 0, { length: width - left.depth - right.depth, room: Math.min(0.4 * height, 125), look });
    const opposite = right.options && { remarks: { ...right.options, axis: "y", position: "right" } };
    return { x: bottom.options, y: left.options, ...opposite };
  }

  /** The height that gives each name of y its lines. */
  function leastHeight({ x, y, remarks }, width, look) {
    if (!y.names) return 0;
    const isTall = [y.names, remarks].some((names) => takeTwoLines(names, roomOnLeft(remarks, width), `11px ${look.family}`));
    return (x.names ? 160 : 70) + PIXELS_PER_NAME * (isTall ? 1.8 : 1) * y.names.length;
  }

  return { scales, leastHeight, placer, widthOf, wrap };
})();
