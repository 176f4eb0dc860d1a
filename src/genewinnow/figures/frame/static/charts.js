// Draws the charts that chart.py describes. Chart.js lays out the axes. The marks are painted directly,
// since tens of thousands of them are too slow as its elements.
"use strict";
(() => {
  const { byId, element, format } = GW;
  const STYLE = getComputedStyle(document.body);
  const [INK, MISSING] = ["--ink", "--missing"].map((name) => STYLE.getPropertyValue(name));
  const LABEL_OFFSETS = [-7, 7, -19, 19, -31, 31].flatMap((rise) => [[8, rise], [-8, rise]]);
  const REACH = 14; // pixels within which the pointer is on a point
  const PIXELS_PER_POINT = 4 / 3;
  const PIXELS_PER_NAME = 16;
  const MOST_UNTHINNED = 2000;
  const tip = element("div", { className: "tip", hidden: true });
  document.body.append(tip);
  Object.assign(Chart.defaults, { animation: false, maintainAspectRatio: false, color: "#5a6675", locale: "en-US" });
  Object.assign(Chart.defaults.font, { family: STYLE.fontFamily, size: 11 });

  /** A column is an array, a function of the row, or one value for all rows. */
  const cell = (column, row) => (typeof column === "function" ? column(row) : typeof column === "object" ? column[row] : column);

  /** A row's [left, right, bottom, top], in the axes' units. */
  function box(mark, row) {
    if (mark.x) {
      const [x, y] = [cell(mark.x, row), cell(mark.y, row)];
      return [x, x, y, y];
    }
    if (mark.kind === "Tiles") {
      const [x, y] = [row % mark.nColumns, Math.floor(row / mark.nColumns)];
      return [x - 0.5, x + 0.5, y - 0.5, y + 0.5];
    }
    if (mark.kind === "Guide") return ["x", "x", "y", "y"].map((side) => (side === mark.axis ? mark.at : NaN));
    const at = cell(mark.at, row);
    const sides = [at - (mark.width ?? 0) / 2, at + (mark.width ?? 0) / 2];
    const low = cell(mark.low ?? mark.base, row);
    const ends = [low, mark.kind === "Bars" ? low + cell(mark.length, row) : cell(mark.high, row)];
    return mark.across ? [...ends, ...sides] : [...sides, ...ends];
  }

  /** A function from a number to its {colour, isDark} on a ramp. */
  function shader({ colours, low, high }) {
    const stops = colours.map((colour) => [1, 3, 5].map((at) => parseInt(colour.slice(at, at + 2), 16)));
    const table = GW.range(256).map((level) => {
      const place = (level / 255) * (stops.length - 1);
      const stop = Math.min(Math.floor(place), stops.length - 2);
      const channels = stops[stop].map((from, at) => Math.round(from + (place - stop) * (stops[stop + 1][at] - from)));
      return { colour: `rgb(${channels})`, isDark: channels[0] + channels[1] + channels[2] < 0.6 * 765 };
    });
    return (value) => table[Math.round(255 * Math.min(Math.max((value - low) / (high - low || 1), 0), 1))] ?? { colour: MISSING };
  }

  /** A mark with what the script swapped in, its rows listed, and a colour for each. */
  function prepare(described, swap, x) {
    const mark = { ...described, ...swap[described.id], nColumns: x.names?.length };
    mark.rows ??= GW.range((mark.x ?? mark.shades ?? mark.at).length ?? 1);
    if (mark.ramp) {
      const shade = shader(mark.ramp);
      mark.colour = (row) => shade(mark.shades[row]).colour;
      mark.isDark = (row) => shade(mark.shades[row]).isDark;
      if (mark.kind === "Points") {
        const height = (row) => (Number.isNaN(mark.shades[row]) ? -Infinity : mark.shades[row]);
        mark.rows = Array.from(mark.rows).sort((a, b) => height(a) - height(b) || 0);
      }
    }
    return mark;
  }

  function stroke(ctx, ...corners) {
    ctx.beginPath();
    for (const [x, y] of corners) ctx.lineTo(x, y);
    ctx.stroke();
  }

  function paintPoints({ ctx, pixels }, mark) {
    const radius = PIXELS_PER_POINT * mark.radius;
    const isOpen = mark.shape === "ring" || mark.shape === "hollow";
    const taken = mark.rows.length > MOST_UNTHINNED && !mark.ramp && new Set();
    let current;
    for (const row of mark.rows) {
      const [x, , y] = pixels(mark, row);
      if (taken) {
        // In a large cloud, points on the same spot are drawn once.
        const spot = Math.round(x / radius) * 1e4 + Math.round(y / radius);
        if (taken.has(spot)) continue;
        taken.add(spot);
      }
      const colour = cell(mark.colour, row);
      if (colour !== current) {
        ctx.strokeStyle = current = colour;
        ctx.fillStyle = isOpen ? "#fff" : colour;
      }
      ctx.beginPath();
      if (mark.shape === "triangle") [[0, -1], [1, 1], [-1, 1]].forEach(([a, b]) => ctx.lineTo(x + a * radius, y + b * radius));
      else ctx.arc(x, y, radius, 0, 2 * Math.PI);
      if (mark.shape !== "ring") ctx.fill();
      if (isOpen) ctx.stroke();
    }
  }

  function paintLine(view, mark) {
    let isBroken = true;
    view.ctx.beginPath();
    for (const row of mark.rows) {
      const [x, , y] = view.pixels(mark, row);
      view.ctx[isBroken ? "moveTo" : "lineTo"](x, y);
      isBroken = !Number.isFinite(x + y);
    }
    view.ctx.stroke();
    if (mark.radius) paintPoints(view, mark);
  }

  function paintIntervals({ ctx, pixels }, mark) {
    for (const row of mark.rows) {
      const [left, right, bottom, top] = pixels(mark, row);
      stroke(ctx, [left, bottom], [right, top]);
    }
  }

  function paintRectangles({ ctx, pixels, chart }, mark) {
    // Edges between device pixels would show as seams.
    const snap = (pixel) => Math.round(pixel * chart.currentDevicePixelRatio) / chart.currentDevicePixelRatio;
    ctx.textAlign = "center";
    for (const row of mark.rows) {
      const [left, right, bottom, top] = pixels(mark, row).map(snap);
      ctx.fillStyle = cell(mark.colour, row);
      ctx.fillRect(left, top, right - left, bottom - top);
      if (mark.texts?.[row] && ctx.measureText(mark.texts[row]).width < right - left) {
        ctx.fillStyle = mark.isDark(row) ? "#fff" : INK;
        ctx.fillText(mark.texts[row], (left + right) / 2, (bottom + top) / 2);
      }
    }
  }

  function paintGuide({ ctx, pixels, chart: { chartArea: area, scales } }, mark) {
    const [x, , y] = pixels(mark, 0);
    Object.assign(ctx, { lineWidth: 1 }).setLineDash([5, 4]);
    if (mark.axis === "x") stroke(ctx, [x, area.top], [x, area.bottom]);
    else if (mark.axis === "y") stroke(ctx, [area.left, y], [area.right, y]);
    else {
      const ends = [Math.max(scales.x.min, scales.y.min), Math.min(scales.x.max, scales.y.max)];
      stroke(ctx, ...ends.map((end) => [scales.x.getPixelForValue(end), scales.y.getPixelForValue(end)]));
    }
  }

  /** Each label takes the nearest free place, which `written` then holds. */
  function paintLabels({ ctx, pixels, written, chart: { chartArea: area } }, mark) {
    const spots = Array.from(mark.rows, (row) => pixels(mark, row)).map(([x, , y]) => ({ x, y }));
    spots.forEach(({ x, y }, at) => {
      const row = mark.rows[at];
      const name = format.short(cell(mark.names, row), 30);
      if (!name) return;
      const { width } = ctx.measureText(name);
      for (const [gap, rise] of LABEL_OFFSETS) {
        const left = x + gap - (gap < 0 ? width : 0);
        const middle = y + rise;
        const isInside = left > area.left && left + width < area.right && middle > 6 && middle < area.bottom - 6;
        const collides = (other) => Math.abs(other.middle - middle) < 12 && other.left < left + width + 3 && left < other.right + 3;
        const covers = (spot) => Math.abs(spot.y - middle) < 6 && spot.x > left - 2 && spot.x < left + width + 2;
        if (!isInside || written.some(collides) || spots.some(covers)) continue;
        Object.assign(ctx, { strokeStyle: INK, fillStyle: INK, lineWidth: 0.5 });
        if (Math.abs(rise) > 10) stroke(ctx, [x, y], [x + gap, middle]);
        Object.assign(ctx, { strokeStyle: "#ffffffd0", lineWidth: 3 }).strokeText(name, left, middle);
        ctx.fillText(name, left, middle);
        written.push({ left, right: left + width, middle, mark, row });
        break;
      }
    });
  }

  const PAINTERS = {
    Points: paintPoints, Line: paintLine, Intervals: paintIntervals, Bars: paintRectangles, Tiles: paintRectangles,
    Guide: paintGuide, Labels: paintLabels,
  };

  function paint(view) {
    const { ctx } = view;
    view.written = [];
    for (const mark of view.marks) {
      ctx.save();
      Object.assign(ctx, {
        font: `11px ${STYLE.fontFamily}`, textBaseline: "middle", textAlign: "left", lineJoin: "round", lineWidth: 1.3,
        globalAlpha: mark.opacity, strokeStyle: cell(mark.colour, 0),
      });
      PAINTERS[mark.kind](view, mark);
      ctx.restore();
    }
  }

  /** The {mark, row} under the pointer: the nearest named row, unless a label is there. */
  function pointedAt({ marks, pixels, written }, { offsetX: x, offsetY: y }) {
    let found = null;
    let least = REACH;
    for (const mark of marks.filter(({ kind, names }) => names && kind !== "Labels")) {
      for (const row of mark.rows) {
        const [left, right, bottom, top] = pixels(mark, row);
        const across = Math.max(Math.min(left, right) - x, x - Math.max(left, right), 0);
        const up = Math.max(Math.min(bottom, top) - y, y - Math.max(bottom, top), 0);
        const distance = Math.hypot(across, up);
        if (distance <= least) {
          found = { mark, row };
          least = distance;
        }
      }
    }
    const label = written.find(({ left, right, middle }) => x >= left && x <= right && Math.abs(y - middle) <= 6);
    return label && least > 3 ? label : found;
  }

  function listen(view, onPick) {
    const { canvas } = view.chart;
    canvas.onmousemove = (event) => {
      const found = pointedAt(view, event);
      const lines = found ? [found.mark.names, found.mark.notes].map((column) => cell(column, found.row)) : [];
      tip.textContent = lines.filter(Boolean).join("\n");
      tip.hidden = !tip.textContent;
      tip.style.left = `${Math.max(Math.min(event.clientX + 12, innerWidth - 300), 0)}px`;
      tip.style.top = `${event.clientY + 16}px`;
      canvas.style.cursor = found && onPick ? "pointer" : "";
    };
    canvas.onmouseleave = () => (tip.hidden = true);
    canvas.onclick = (event) => {
      const found = onPick && pointedAt(view, event);
      if (found) onPick(found.row);
    };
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
        const corners = box(mark, row);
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

  function scale(axis, marks, side) {
    const options = {
      type: axis.scale === "log" ? "logarithmic" : "linear",
      ...ends(axis, marks, side),
      reverse: Boolean(axis.reverse),
      offset: false,
      title: { display: Boolean(axis.title), text: format.short(axis.title, 60), font: { size: 12 } },
      grid: { color: MISSING, display: !axis.names },
      ticks: { maxTicksLimit: 8, maxRotation: 0, includeBounds: false, precision: axis.numbers === "whole" ? 0 : undefined },
    };
    if (axis.ticks || axis.names) {
      const texts = new Map(axis.ticks?.map((tick) => [placer(axis)(tick), format.count(tick)]) ??
        axis.names.map((name, place) => [place, format.short(name)]));
      options.afterBuildTicks = (built) => {
        const step = axis.names && built.isHorizontal() ? Math.ceil((PIXELS_PER_NAME * texts.size) / built.maxWidth) : 1;
        built.ticks = [...texts.keys()].filter((_, at) => at % step === 0).map((value) => ({ value }));
      };
      options.ticks = { autoSkip: false, maxRotation: 90, callback: (value) => texts.get(value) };
    } else if (axis.scale === "log") {
      options.afterBuildTicks = (built) => {
        const powers = built.ticks.filter(({ value }) => Number(value.toExponential(3).split("e")[0]) === 1);
        if (powers.length > 1) built.ticks = powers;
      };
      options.ticks.callback = (value) => (value < 1e-3 ? value.toExponential(0) : String(Number(value.toPrecision(3))));
    } else if (axis.numbers === "percent") {
      options.ticks.callback = (value) => `${Number((100 * value).toPrecision(6))}%`;
    }
    return options;
  }

  function keyEntry({ kind, shape, label, colour, ramp }) {
    if (!ramp) return element("span", {}, element("i", { className: shape ?? kind, style: `color: ${colour}` }), label);
    const bar = element("i", { className: "ramp", style: `background: linear-gradient(to right, ${ramp.colours})` });
    return element("span", {}, `${ramp.title}: ${format.number(ramp.low)}`, bar, format.number(ramp.high));
  }

  /**
   * Draw a packed chart in the place that the `chart` macro made, or hide that place if there is none.
   * `swap` gives, by a mark's id, fields to use instead of its own; a column may be a function of the row.
   * Rows of marks with `names` are told under the pointer, and a click gives the row to `onPick`.
   */
  GW.draw = (id, packed, { swap = {}, onPick = null } = {}) => {
    const canvas = byId(id);
    const key = byId(`${id}-key`);
    Chart.getChart(canvas)?.destroy();
    canvas.parentElement.hidden = key.hidden = !packed;
    if (!packed) return;
    const { x, y, marks: described, remarks } = GW.unpack(packed);
    const marks = described.map((mark) => prepare(mark, swap, x)).filter(({ rows }) => rows.length);
    key.replaceChildren(...marks.filter(({ label, ramp }) => label || ramp).map(keyEntry));
    if (y.names) canvas.parentElement.style.minHeight = `${(x.names ? 150 : 60) + PIXELS_PER_NAME * y.names.length}px`;
    const scales = { x: scale(x, marks, 0), y: scale(y, marks, 2) };
    if (remarks.length) scales.remarks = { ...scale({ ...y, title: "", names: remarks }, marks, 2), axis: "y", position: "right" };

    const [across, up] = [x, y].map(placer);
    const view = {
      marks,
      written: [],
      pixels(mark, row) {
        const [left, right, bottom, top] = box(mark, row);
        const { x: xScale, y: yScale } = view.chart.scales;
        const start = [xScale.getPixelForValue(across(left)), yScale.getPixelForValue(up(bottom))];
        if (mark.x) return [start[0], start[0], start[1], start[1]];
        return [start[0], xScale.getPixelForValue(across(right)), start[1], yScale.getPixelForValue(up(top))];
      },
    };
    const painter = { id: "marks", afterDatasetsDraw: (chart) => paint(Object.assign(view, { chart, ctx: chart.ctx })) };
    view.chart = new Chart(canvas, {
      type: "scatter",
      plugins: [painter],
      options: {
        devicePixelRatio: Math.max(devicePixelRatio, 2), // sharp on paper too
        events: [],
        scales,
        plugins: { legend: false, tooltip: false },
      },
    });
    view.chart.marks = marks;
    listen(view, onPick);
  };
})();
