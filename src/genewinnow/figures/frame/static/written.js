// What all tables share: a layout in which no number is cut. Tables that a template wrote get it here, with their buttons.
"use strict";
(() => {
  const { element } = GW;
  const LONG = 24; // letters, beyond which a cell's text may wrap
  const WIDE = 9; // letters, beyond which a column takes two places in a block
  const widths = new WeakMap();
  const watcher = new ResizeObserver((entries) => {
    const resized = entries.map(({ target }) => target).filter((box) => widths.get(box) !== box.clientWidth);
    requestAnimationFrame(() => resized.forEach(choose));
  });

  function choose(box) {
    box.classList.remove("stacked");
    box.classList.toggle("stacked", box.scrollWidth > box.clientWidth);
    widths.set(box, box.clientWidth);
  }

  /** Let a name such as HALLMARK_MYC_TARGETS wrap at its underscores. */
  function allowBreaks(cell) {
    const holder = cell.querySelector("button") ?? cell;
    if (holder.children.length || !holder.textContent.includes("_")) return;
    holder.replaceChildren(...holder.textContent.split(/(?<=_)/).flatMap((part) => [part, element("wbr")]));
  }

  /** Where the table in this box is too wide, each row becomes a block of values under their headings. */
  GW.fitTable = (box) => {
    const [head, ...rows] = box.querySelector("table").rows;
    const titles = [...head.cells].flatMap((cell) => Array(cell.colSpan).fill(cell.textContent.trim()));
    head.classList.add("head");
    const lengthOf = (cell) => cell?.textContent.trim().length ?? 0;
    const hasLongWord = (title) => title.split(/[ -]/).some(({ length }) => length > WIDE + 3);
    const isWide = titles.map((title, at) => hasLongWord(title) || rows.some((row) => lengthOf(row.cells[at]) > WIDE));
    for (const row of rows) {
      [...row.cells].forEach((cell, at) => {
        cell.dataset.title = titles[at] ?? "";
        cell.classList.toggle("wide", Boolean(isWide[at]));
        cell.classList.toggle("long", lengthOf(cell) > LONG && !cell.matches(".number"));
        if (lengthOf(cell) > LONG) allowBreaks(cell);
      });
    }
    choose(box);
    watcher.observe(box);
  };

  /** A cell's `data-value` is its number in full. Without one, a number is read from its text. */
  function valueOf(cell) {
    if ("value" in cell.dataset) return Number(cell.dataset.value);
    const text = cell.textContent.replace(/\s+/g, " ").trim();
    if (!cell.matches("td.number")) return text;
    if (text === "–") return NaN;
    const number = Number(text.replace("−", "-").replaceAll(",", "") || "none");
    return Number.isNaN(number) ? text.replaceAll("−", "-") : number;
  }

  for (const table of document.querySelectorAll("main table:not(.data-table table)")) {
    let box = table.parentElement;
    if (!box.matches(".scroll")) {
      table.before((box = element("div", { className: "scroll" })));
      box.append(table);
    }
    const line = (row) => [...row.cells].flatMap((cell) => [valueOf(cell), ...Array(cell.colSpan - 1).fill("")]);
    box.after(GW.tableTools(() => [...table.rows].map(line), () => GW.headingOf(table)));
    if (table.querySelector("th")) GW.fitTable(box);
  }
})();
