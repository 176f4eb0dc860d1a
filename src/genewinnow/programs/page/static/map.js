// The map of cells. It is painted directly, since a chart of 50,000 points is slow to lay out.
"use strict";
(() => {
  const { byId, element, format, palette } = GW;
  const shade = (level) => `color-mix(in oklab, ${palette.up} ${(level / 2.55).toFixed(1)}%, #dfe5ec)`;
  const group = (level) => palette.groups[level] ?? `hsl(${(level * 137.5) % 360} 55% ${level % 2 ? 38 : 62}%)`;
  const swatch = (colour, text) => element("span", {}, element("span", { style: `color: ${colour}` }, "●\u00a0"), `${text}\u2003`);

  function toPixels(values, length) {
    let [low, high] = [Infinity, -Infinity];
    for (const value of values) if (Number.isFinite(value)) [low, high] = [Math.min(low, value), Math.max(high, value)];
    return (cell) => 12 + ((values[cell] - low) / (high - low || 1)) * (length - 24);
  }

  /** `layer` has each cell's level, and either the levels' names or the numbers that 0 and 255 stand for. */
  GW.paintMap = (map, layer) => {
    const canvas = byId("map");
    const [context, { x, y }, { level }] = [canvas.getContext("2d"), GW.unpack(map), GW.unpack(layer.values)];
    const [across, up] = [toPixels(x, canvas.width), toPixels(y, canvas.height)];
    const radius = Math.max(1.3, Math.min(6, 200 / Math.sqrt(x.length)));
    const cells = GW.range(256).map(() => []);
    level.forEach((own, cell) => cells[own].push(cell));
    context.clearRect(0, 0, canvas.width, canvas.height);
    cells.forEach((members, own) => {
      context.fillStyle = (layer.levels ? group : shade)(own);
      for (const cell of members) {
        context.beginPath();
        context.arc(across(cell), canvas.height - up(cell), radius, 0, 2 * Math.PI);
        context.fill();
      }
    });
    const key = layer.levels?.map((name, own) => swatch(group(own), name)) ??
      [swatch(shade(0), format.number(layer.low)), swatch(shade(255), format.number(layer.high))];
    byId("map-key").replaceChildren(...key);
  };
})();
