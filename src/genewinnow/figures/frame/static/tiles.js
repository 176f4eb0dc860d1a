// Charts of many rectangles, painted directly: as Chart.js elements, tens of thousands are too slow.
"use strict";
(() => {
  const tip = GW.element("div", { className: "tip", hidden: true });
  document.body.append(tip);

  /** An axis with a unit for each name. Only `most` evenly spaced ones are written. */
  GW.namedAxis = (title, names, most = 100) => ({
    title, min: -0.5, max: names.length - 0.5, grid: { display: false },
    ticks: names.map((name, place) => [place, GW.format.short(name)]).filter(([place]) => place % Math.ceil(names.length / most) === 0),
  });

  /** Make a chart tall enough for so many named rows. */
  GW.fitRows = (id, count, margin = 60) => {
    GW.byId(id).parentElement.style.height = `${margin + Math.max(16 * count, 150)}px`;
  };

  /** White, mixed with a colour by a share from 0 to 1. */
  GW.shade = (colour, share) => {
    const channels = [1, 3, 5].map((at) => Math.round(255 - share * (255 - parseInt(colour.slice(at, at + 2), 16))));
    return `rgb(${channels})`;
  };

  /** Fill an element with a key of [name, colour]. */
  GW.key = (id, entries) => GW.byId(id).replaceChildren(...entries.map(([name, colour]) => (
    GW.element("span", {}, GW.element("i", { style: `background: ${colour}` }), name)
  )));

  /**
   * `draw(fill)` calls fill(left, right, bottom, top, colour), in the axes' units, for each rectangle.
   * `tell(x, y)` gives the text for the pointer's place, and `onPick(x, y)` gets clicks.
   */
  GW.tiles = (id, { x, y, draw, tell, onPick = null }) => {
    const paint = ({ ctx, scales, currentDevicePixelRatio: ratio }) => {
      // Edges between device pixels would show as seams.
      const snap = (scale, value) => Math.round(scale.getPixelForValue(value) * ratio) / ratio;
      draw((left, right, bottom, top, colour) => {
        const [across, down] = [snap(scales.x, left), snap(scales.y, top)];
        ctx.fillStyle = colour;
        ctx.fillRect(across, down, snap(scales.x, right) - across, snap(scales.y, bottom) - down);
      });
    };
    const chart = GW.plot(id, { series: [], x, y, paint });
    const placeOf = ({ offsetX, offsetY }) => {
      const { left, right, top, bottom } = chart.chartArea;
      if (offsetX <= left || offsetX >= right || offsetY <= top || offsetY >= bottom) return null;
      return [chart.scales.x.getValueForPixel(offsetX), chart.scales.y.getValueForPixel(offsetY)];
    };
    chart.canvas.onmousemove = (event) => {
      const place = placeOf(event);
      tip.textContent = place ? tell(...place) : "";
      tip.hidden = !tip.textContent;
      tip.style.left = `${Math.max(Math.min(event.clientX + 12, innerWidth - 300), 0)}px`;
      tip.style.top = `${event.clientY + 16}px`;
    };
    chart.canvas.onmouseleave = () => (tip.hidden = true);
    chart.canvas.onclick = (event) => placeOf(event) && onPick?.(...placeOf(event));
    return chart;
  };

  /** A grid of `colour(column, row)`, with the first row on top. The axes are from GW.namedAxis. */
  GW.heatMap = (id, { x, y, colour, tell, onPick = null }) => GW.tiles(id, {
    x,
    y: { ...y, reverse: true },
    draw(fill) {
      for (let column = 0; column < x.max; column++) {
        for (let row = 0; row < y.max; row++) fill(column - 0.5, column + 0.5, row - 0.5, row + 0.5, colour(column, row));
      }
    },
    tell: (...place) => tell(...place.map((at) => Math.abs(Math.round(at)))),
    onPick: (...place) => onPick?.(...place.map((at) => Math.abs(Math.round(at)))),
  });
})();
