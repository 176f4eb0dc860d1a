// Choosing a cell type and contrast, and the links between the sections.
"use strict";
(() => {
  const { data, byId } = GW;
  let shown, pending;

  function open(number) {
    if (number === shown) return;
    const test = data.tests[number];
    shown = byId("test").value = number;
    document.body.removeAttribute("data-drawn");
    GW.showOnly("test", number);
    GW.showOnly("type", test.type);
    document.querySelectorAll(".test-title").forEach((title) => (title.textContent = test.title));
    document.querySelectorAll("[data-answer]").forEach((row) => {
      row.setAttribute("aria-current", Number(row.dataset.answer) === number);
    });
    GW.genes.show(test);
    // The checks are further down, so they wait until the genes are on screen.
    clearTimeout(pending);
    pending = setTimeout(() => {
      for (const [id, chart] of Object.entries({ ...test.charts, ...data.cellTypes[test.type].charts })) GW.draw(id, chart);
      GW.together?.show(number);
      document.body.dataset.drawn = number;
    }, 30);
  }

  byId("test").addEventListener("change", (event) => open(Number(event.target.value)));
  document.addEventListener("click", ({ target: { dataset } }) => {
    if (dataset.open !== undefined) {
      open(Number(dataset.open));
      byId("genes").scrollIntoView();
      GW.genes.pick(Number(dataset.rank ?? 0));
    } else if (dataset.list) {
      byId("gene-table").querySelector("input").value = "";
      GW.genes.list(dataset.list);
      byId("gene-table").scrollIntoView();
    }
  });

  const calls = data.tests.map((test) => test.nCalled);
  open(calls.indexOf(Math.max(...calls)));
})();
