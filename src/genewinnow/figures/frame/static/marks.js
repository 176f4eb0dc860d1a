// Paints the marks that chart.py describes. Tens of thousands of them are too slow as Chart.js's own elements.
"use strict";
GW.marks = (() => {
  const { format } = GW;
  const { light: LIGHT, dark: DARK } = JSON.parse(GW.byId("page-palette").textContent);
  const AT_NIGHT = new Map(Object.keys(LIGHT).map((name) => [LIGHT[name], DARK[name]]));
  const LABEL_OFFSETS = [-7, 7, -19, 19, -31, 31].flatMap((rise) => [[8, rise], [-8, rise]]);
  const PIXELS_PER_POINT = 4 / 3;
  const MOST_UNTHINNED = 2000;

  const channelsOf = (colour) => [1, 3, 5].map((at) => parseInt(colour.slice(at, at + 2), 16));

  /** A colour's partner on a dark ground. One that has none is lightened if it would sink into that ground. */
  function atNight(colour) {
    if (!AT_NIGHT.has(colour)) {
      const [red, green, blue] = channelsOf(colour);
      const lift = Math.max(0.6 * (100 - 0.3 * red - 0.59 * green - 0.11 * blue), 0);
      const digits = [red, green, blue].map((channel) => Math.min(Math.round(channel + lift), 255).toString(16).padStart(2, "0"));
      AT_NIGHT.set(colour, `#${digits.join("")}`);
    }
    return AT_NIGHT.get(colour);
  }

  /** The named colours on a light or a dark ground, a font, and `of`, which gives what a colour becomes there. */
  const look = (isDark, family) => ({ ...(isDark ? DARK : LIGHT), family, of: (colour) => (isDark && colour ? atNight(colour) : colour) });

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
  function shader({ colours, low, high }, look) {
    const stops = colours.map(look.of).map(channelsOf);
    const table = GW.range(256).map((level) => {
      const place = (level / 255) * (stops.length - 1);
      const stop = Math.min(Math.floor(place), stops.length - 2);
      const channels = stops[stop].map((from, at) => Math.round(from + (place - stop) * (stops[stop + 1][at] - from)));
      return { colour: `rgb(${channels})`, isDark: channels[0] + channels[1] + channels[2] < 0.6 * 765 };
    });
    return (value) => table[Math.round(255 * Math.min(Math.max((value - low) / (high - low || 1), 0), 1))] ?? { colour: look.missing };
  }

  /** A mark with what the script swapped in, its rows listed, and a colour for each. */
  function prepare(described, swap, x, look) {
    const mark = { ...described, ...swap[described.id], nColumns: x.names?.length };
    mark.rows ??= GW.range((mark.x ?? mark.shades ?? mark.at).length ?? 1);
    const { colour } = mark;
    mark.colour = (row) => look.of(cell(colour, row));
    if (mark.ramp) {
      const shade = (mark.shade = shader(mark.ramp, look));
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

  function paintPoints({ ctx, pixels, look }, mark) {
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
        ctx.fillStyle = isOpen ? look.paper : colour;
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
      ctx.strokeStyle = cell(mark.colour, row);
      stroke(ctx, [left, bottom], [right, top]);
    }
  }

  function paintRectangles({ ctx, pixels, ratio }, mark) {
    // Edges between device pixels would show as seams.
    const snap = (pixel) => Math.round(pixel * ratio) / ratio;
    ctx.textAlign = "center";
    for (const row of mark.rows) {
      const [left, right, bottom, top] = pixels(mark, row).map(snap);
      ctx.fillStyle = cell(mark.colour, row);
      ctx.fillRect(left, top, right - left, bottom - top);
      if (mark.texts?.[row] && ctx.measureText(mark.texts[row]).width < right - left) {
        ctx.fillStyle = mark.isDark(row) ? LIGHT.paper : LIGHT.ink;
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
  function paintLabels({ ctx, pixels, written, look, chart: { chartArea: area } }, mark) {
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
        Object.assign(ctx, { strokeStyle: look.ink, fillStyle: look.ink, lineWidth: 0.5 });
        if (Math.abs(rise) > 10) stroke(ctx, [x, y], [x + gap, middle]);
        Object.assign(ctx, { strokeStyle: `${look.paper}d0`, lineWidth: 3 }).strokeText(name, left, middle);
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
        font: `11px ${view.look.family}`, textBaseline: "middle", textAlign: "left", lineJoin: "round", lineWidth: 1.3,
        globalAlpha: mark.opacity, strokeStyle: cell(mark.colour, 0),
      });
      ctx.setLineDash(mark.dash ?? []);
      PAINTERS[mark.kind](view, mark);
      ctx.restore();
    }
  }

  const keyed = (marks) => marks.filter(({ label, ramp }) => label || ramp);

  return { look, cell, box, prepare, paint, keyed };
})();
