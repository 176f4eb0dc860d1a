// A chart in the page: drawn to fit its place, told under the pointer, and with buttons for its values and its files.
"use strict";
(() => {
  const { byId, element, format, marks: { cell, box } } = GW;
  const REACH = 14; // pixels within which the pointer is on a point
  const FAMILY = getComputedStyle(document.body).fontFamily;
  const night = matchMedia("screen and (prefers-color-scheme: dark)");
  const places = new Map(); // by the element around each canvas
  const tip = element("div", { className: "tip", hidden: true });
  document.body.append(tip);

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
      if (found?.mark.opacity) onPick(found.row);
    };
  }

  function keyEntry({ kind, shape, label, colour, ramp, rows }, look) {
    if (!ramp) return element("span", {}, element("i", { className: shape ?? kind, style: `color: ${colour(rows[0])}` }), label);
    const bar = element("i", { className: "ramp", style: `background: linear-gradient(to right, ${ramp.colours.map(look.of)})` });
    const range = element("span", { className: "range" }, format.number(ramp.low), bar, format.number(ramp.high));
    return element("span", {}, `${ramp.title}: `, range);
  }

  /** What `GW.draw` was given, as a chart whose marks are ready to paint. */
  function figureOf({ packed, swap, change }, look) {
    const chart = { ...GW.unpack(packed), ...change };
    const marks = chart.marks.map((mark) => GW.marks.prepare(mark, swap, chart.x, look));
    return { ...chart, marks: marks.filter(({ rows }) => rows.length) };
  }

  /** Paint a figure on a canvas, at the size that this has. Chart.js lays out the axes. */
  function build(canvas, figure, look, { ratio, padding = { top: 4, bottom: 0 }, plugins = [] }) {
    const [across, up] = [figure.x, figure.y].map(GW.axes.placer);
    const view = {
      marks: figure.marks,
      look,
      ratio,
      written: [],
      pixels(mark, row) {
        const [left, right, bottom, top] = box(mark, row);
        const { x: xScale, y: yScale } = view.chart.scales;
        const start = [xScale.getPixelForValue(across(left)), yScale.getPixelForValue(up(bottom))];
        if (mark.x) return [start[0], start[0], start[1], start[1]];
        return [start[0], xScale.getPixelForValue(across(right)), start[1], yScale.getPixelForValue(up(top))];
      },
    };
    const painter = { id: "marks", afterDatasetsDraw: (chart) => GW.marks.paint(Object.assign(view, { chart, ctx: chart.ctx })) };
    const scales = GW.axes.scales(figure, canvas.width, canvas.height - padding.top - padding.bottom, look);
    view.chart = new Chart(canvas, {
      type: "scatter",
      platform: canvas.isConnected ? Chart.DomPlatform : Chart.BasicPlatform,
      plugins: [painter, ...plugins],
      options: {
        animation: false, responsive: false, maintainAspectRatio: false, events: [], locale: "en-US",
        devicePixelRatio: ratio, layout: { padding }, scales, plugins: { legend: false, tooltip: false },
      },
    });
    view.chart.marks = figure.marks;
    return view;
  }

  const sizeOf = ({ canvas: { parentElement: frame } }) => [frame.clientWidth, frame.clientHeight];

  /** A chart that is folded away waits until it has a size. */
  function render(place, isDark = night.matches) {
    const { canvas, key, drawing } = place;
    Chart.getChart(canvas)?.destroy();
    Object.assign(place, { size: null, isDark });
    if (!drawing || canvas.closest("details:not([open])")) return;
    const look = GW.marks.look(isDark, FAMILY);
    const figure = figureOf(drawing, look);
    key.replaceChildren(...GW.marks.keyed(figure.marks).map((mark) => keyEntry(mark, look)));
    canvas.parentElement.style.minHeight = `${GW.axes.leastHeight(figure, sizeOf(place)[0], look)}px`;
    place.size = [canvas.width, canvas.height] = sizeOf(place);
    // Twice the pixels are sharp on paper too.
    if (canvas.width) listen(build(canvas, figure, look, { ratio: Math.max(devicePixelRatio, 2) }), drawing.onPick);
  }

  const refit = (place) => String(place.size) === String(sizeOf(place)) || matchMedia("print").matches || render(place);
  const watcher = new ResizeObserver((entries) => requestAnimationFrame(() => entries.forEach(({ target }) => refit(places.get(target)))));
  document.addEventListener("toggle", () => places.forEach(refit), true);
  night.addEventListener("change", () => matchMedia("print").matches || places.forEach((place) => render(place)));
  addEventListener("beforeprint", () => places.forEach((place) => place.isDark && render(place, false)));
  addEventListener("afterprint", () => places.forEach((place) => place.isDark !== night.matches && render(place)));

  function titleOf({ canvas, drawing }) {
    return drawing.change.title || GW.unpack(drawing.packed).title || GW.headingOf(canvas);
  }

  function listValues(place) {
    const { drawing, toggle, tools } = place;
    const isOpen = toggle.ariaExpanded === "true" && Boolean(drawing);
    if (isOpen && !place.table) {
      const root = Object.assign(byId("table-template").content.firstElementChild.cloneNode(true), { id: `${place.canvas.id}-values` });
      tools.after(root);
      place.table = new GW.Table(root.id, { noun: "values", title: () => titleOf(place) });
    }
    if (place.table) place.table.root.hidden = !isOpen;
    if (!isOpen) return;
    const { entries, columns } = GW.valuesOf(figureOf(drawing, GW.marks.look(false, FAMILY)));
    place.table.onPick = drawing.onPick && ((at) => entries[at].isPickable && drawing.onPick(entries[at].row));
    place.table.show(columns, GW.range(entries.length), { stay: true });
  }

  function newPlace(id) {
    const place = { canvas: byId(id), key: byId(`${id}-key`) };
    const save = (ending) => GW.tool(ending.toUpperCase(), `Save this figure as ${ending.toUpperCase()}, with its title and key`,
      () => GW.saveFigure(place.drawing, titleOf(place), ending));
    place.toggle = GW.tool("Values", "Show this figure's values as a table", () => {
      place.toggle.ariaExpanded = place.toggle.ariaExpanded !== "true";
      listValues(place);
    });
    place.toggle.ariaExpanded = Boolean(GW.link.keep(`${id}.values`, () => (place.toggle.ariaExpanded === "true" ? "open" : "")));
    place.tools = element("div", { className: "tools", id: `${id}-tools` }, place.toggle, save("svg"), save("png"));
    place.key.after(place.tools);
    places.set(place.canvas.parentElement, place);
    watcher.observe(place.canvas.parentElement);
    return place;
  }

  /**
   * Draw a packed chart in the place that the `chart` macro made, or hide that place if there is none.
   * `swap` gives, by a mark's id, fields to use instead of its own; a column may be a function of the row.
   * Rows of marks with `names` are told under the pointer, and a click gives the row to `onPick`.
   * Other options replace the chart's own fields: a `title` should say what was swapped in.
   */
  GW.draw = (id, packed, { swap = {}, onPick = null, ...change } = {}) => {
    const place = places.get(byId(id).parentElement) ?? newPlace(id);
    place.drawing = packed && { packed, swap, onPick, change };
    place.canvas.parentElement.hidden = place.key.hidden = place.tools.hidden = !packed;
    render(place);
    listValues(place);
  };
  GW.charts = { figureOf, build };
})();
