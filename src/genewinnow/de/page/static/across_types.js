// The cell types together, for the contrast of the open test. A row is a gene's rank across the types.
"use strict";
GW.together = GW.data.together && (() => {
  const { data, format, byId } = GW;
  const geneNames = GW.unpack(data.genes);
  const geneIds = data.geneIds && GW.unpack(data.geneIds);
  const table = new GW.Table("together-table", { noun: "genes", onPick: pick });
  let number, shown, genes;

  const name = (row) => geneNames[genes.gene[row]];
  const ofGene = (values, row, width) => GW.unpack(values).subarray(row * width, (row + 1) * width);
  const changes = (key, row) => ofGene(shown.changes[key], row, shown.nTypes + 1);

  function pick(row) {
    const [x, low, high] = ["x", "low", "high"].map((key) => changes(key, row));
    const isCalled = ofGene(shown.called, row, shown.nTypes);
    const tested = GW.range(shown.nTypes).filter((type) => Number.isFinite(x[type]));
    const remarks = tested.length < shown.nTypes ? Array.from(x, (value) => (Number.isFinite(value) ? "" : "not tested")) : [];
    table.pick(row);
    byId("together-name").textContent = `${name(row)}: ${genes.pattern[row]}`;
    GW.draw("together-gene", { ...shown.gene, remarks }, {
      swap: {
        intervals: { low, high, rows: [...tested, shown.nTypes] },
        called: { x, rows: tested.filter((type) => isCalled[type]) },
        uncalled: { x, rows: tested.filter((type) => !isCalled[type]) },
        mean: { x },
      },
    });
  }

  function list() {
    const columns = [
      { title: "Gene", value: name },
      ...(geneIds ? [GW.idColumn((row) => geneIds[genes.gene[row]])] : []),
      GW.numberColumn("Mean log2 FC", (row) => changes("x", row)[shown.nTypes]),
      GW.pvalueColumn("Adjusted p", (row) => genes.padj[row], "That it changes in some cell type"),
      { ...GW.pvalueColumn("Types differ", (row) => genes.uneven[row], "The adjusted p of heterogeneity"), minor: true },
      GW.numberColumn("Types called", (row) => genes.nCalled[row], { text: format.count, minor: true }),
      { title: "Pattern", value: (row) => genes.pattern[row], searched: true },
    ];
    const [listed, tested] = [genes.gene.length, shown.nTested].map(format.count);
    table.show(columns, GW.range(genes.gene.length));
    byId("together-listed").textContent =
      listed === tested ? "" : `These are the leading ${listed} of ${tested} genes. All are in across_types.tsv.`;
  }

  /** Show the contrast of the test with this number. */
  function show(test) {
    if (number === data.together.ofTest[test]) return;
    number = data.together.ofTest[test];
    shown = data.together.contrasts[number];
    GW.showOnly("together", number);
    document.querySelectorAll(".together-charts").forEach((part) => (part.hidden = !shown));
    if (!shown) return;
    genes = GW.unpack(shown.genes);
    list();
    pick(0);
    GW.draw("together-heatmap", shown.heatmap);
    GW.draw("together-calls", shown.calls);
  }

  return { show };
})();
