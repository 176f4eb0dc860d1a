// The cell types together, for the contrast of the open test. A row is a gene's rank across the types.
"use strict";
GW.together = GW.data.together && (() => {
  const { data, format, byId } = GW;
  const geneNames = GW.unpack(data.genes);
  const geneIds = data.geneIds && GW.unpack(data.geneIds);
  const table = new GW.Table("together-table", { noun: "genes", onPick: (row) => GW.genes.pickGene(genes.gene[row]) });
  const calledFrom = Math.fround(-Math.log10(data.fdr));
  let number, shown, genes, tests;

  /** The gene's change in one type's test. */
  function changeIn(test, gene) {
    if (!test) return { remark: "not in this page" };
    const at = GW.unpack(test.genes.gene).indexOf(gene);
    if (at >= test.nTested) return { remark: "not tested" };
    const [log2fc, low, high, shared] = ["log2fc", "low", "high", "shared"].map((key) => GW.unpack(test.genes[key])?.[at]);
    return { log2fc, low, high, shared };
  }

  /** Draw the gene at this place in the input beside both tables of genes. */
  function pick(gene) {
    if (!shown) return;
    const row = genes.gene.indexOf(gene);
    const types = tests.map((test) => changeIn(test, gene));
    const [x, low, high] = ["log2fc", "low", "high"].map((key) => [...types.map((type) => type[key] ?? NaN), genes[key][row] ?? NaN]);
    const tested = GW.range(types.length).filter((type) => Number.isFinite(x[type]));
    const isCalled = (type) => types[type].shared >= calledFrom;
    const notes = (type) => `adjusted p ${format.pvalue(types[type].shared)}, with lent evidence`;
    const told = { x, names: shown.types, notes };
    const heading = `${geneNames[gene]}: ${genes.pattern[row] ?? "not tested"}`;
    table.pick(row);
    for (const id of ["gene-types", "together-gene"]) {
      byId(`${id}-name`).textContent = heading;
      GW.draw(id, shown.gene, {
        title: `${heading}, ${shown.contrast}`,
        remarks: tested.length < types.length ? [...types.map(({ remark }) => remark ?? ""), ""] : [],
        swap: {
          intervals: { low, high, rows: row < 0 ? tested : [...tested, types.length] },
          called: { ...told, rows: tested.filter(isCalled) },
          uncalled: { ...told, rows: tested.filter((type) => !isCalled(type)) },
          mean: { x },
        },
      });
    }
  }

  function list() {
    table.show([
      { title: "Gene", value: (row) => geneNames[genes.gene[row]] },
      ...(geneIds ? [GW.idColumn((row) => geneIds[genes.gene[row]])] : []),
      GW.numberColumn("Mean log2 FC", (row) => genes.log2fc[row]),
      GW.pvalueColumn("Adjusted p", (row) => genes.padj[row], "That it changes in some cell type"),
      GW.pvalueColumn("Types differ", (row) => genes.uneven[row], "The adjusted p of heterogeneity"),
      GW.numberColumn("Types called", (row) => genes.nCalled[row], { text: format.count }),
      { title: "Pattern", value: (row) => genes.pattern[row], searched: true },
    ], GW.range(genes.gene.length));
  }

  /** Show the contrast of the test with this number. */
  function show(test) {
    const { ofTest, contrasts } = data.together;
    if (number === ofTest[test]) return;
    number = ofTest[test];
    shown = contrasts[number];
    GW.showOnly("together", number);
    document.querySelectorAll(".together-charts").forEach((part) => (part.hidden = !shown));
    if (!shown) return;
    genes = GW.unpack(shown.genes);
    tests = shown.types.map((type) => data.tests.find(({ cellType }, at) => cellType === type && ofTest[at] === number));
    list();
    GW.draw("together-heatmap", shown.heatmap);
    GW.draw("together-calls", shown.calls);
  }

  return { show, pick };
})();
