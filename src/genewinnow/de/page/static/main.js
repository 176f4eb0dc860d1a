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
    GW.together?.show(number);
    GW.genes.show(test);
    // The checks are further down, so they wait until the genes are on screen.
    clearTimeout(pending);
    pending = setTimeout(() => {
      for (const [id, chart] of Object.entries({ ...test.charts, ...data.cellTypes[test.type].charts })) GW.draw(id, chart);
      document.body.dataset.drawn = number;
    }, 30);
  }

  document.addEventListener("click", ({ target: { dataset } }) => {
    if (dataset.open !== undefined) {
      // A gene of all cell types needs another test only if that has another contrast.
      const ofTest = data.together?.ofTest;
      if (!dataset.gene || ofTest[dataset.open] !== ofTest[shown]) open(Number(dataset.open));
      if (dataset.rank) GW.genes.choose(Number(dataset.rank));
      if (dataset.gene) GW.genes.pickGene(Number(dataset.gene));
      if (dataset.set) GW.genes.mark(dataset.set);
      GW.link.goTo(dataset.set ? "pathways" : "genes");
    } else if (dataset.list) {
      byId("gene-table").querySelector("input").value = "";
      GW.genes.list(dataset.list);
      GW.link.goTo("gene-table");
    }
  });

  const calls = data.tests.map((test) => test.nCalled);
  byId("test").value = calls.indexOf(Math.max(...calls));
  GW.link.menu("test", (number) => open(Number(number)));
  open(Number(byId("test").value));
})();
