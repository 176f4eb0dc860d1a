// The signature, and the tables of genes and cell types. The report of a deconvolution has them too.
"use strict";
(() => {
  const { format, byId, numberColumn } = GW;
  const { panel } = GW.data;
  const genes = GW.columns(panel.genes);
  const ids = panel.ids && GW.unpack(panel.ids);
  const geneTable = new GW.Table("gene-table", { noun: "genes" });
  const typeNames = GW.unpack(panel.markers).x.names;
  const N_MARKERS = 36; // of all types together
  const whole = { text: format.count };
  const fate = (row) => genes.reason(row) || "in the panel";

  function listGenes() {
    const wanted = byId("gene-filter").value;
    const type = typeNames[byId("gene-type").value];
    const isListed = (row) => (!wanted || fate(row) === wanted) && (!type || genes.highest_in(row) === type);
    geneTable.show([
      { title: "Gene", value: genes.gene },
      ...(ids ? [GW.idColumn((row) => ids[row])] : []),
      { title: "Order chosen", value: genes.order, numeric: true, ...whole },
      { title: "Highest in", value: genes.highest_in },
      numberColumn("Mean count", genes.mean_count),
      numberColumn("Effect size", genes.effect_size, { hint: "Variation between types over that within them" }),
      GW.pvalueColumn("Adjusted p", genes.padj, "Of the test that the types differ"),
      { title: "Stopped at", value: genes.tier },
      { title: "Reason", value: fate, style: (row) => (genes.reason(row) ? "muted" : "down") },
    ], Array.from(GW.unpack(panel.listed)).filter(isListed));
  }

  function drawSignature() {
    const { x, y, marks: [{ shades }] } = GW.unpack(panel.signature);
    const column = (tile) => tile % x.names.length;
    const type = (tile) => y.names[Math.floor(tile / x.names.length)];
    const names = (tile) => `${x.names[column(tile)]} in ${type(tile)}: ${Math.round(100 * shades[tile])}% of its highest`;
    GW.draw("signature", panel.signature, { swap: { levels: { names } }, onPick: (tile) => find(GW.unpack(panel.signatureGenes)[column(tile)]) });
  }

  function find(gene) {
    byId("gene-filter").value = byId("gene-type").value = geneTable.search.value = "";
    listGenes();
    geneTable.pick(gene);
  }

  function drawMarkers() {
    const { marks: [{ shades }] } = GW.unpack(panel.signature);
    const all = GW.unpack(panel.signatureGenes);
    const type = typeNames[byId("marker-type").value];
    const of = (name) => GW.range(all.length).filter((at) => genes.highest_in(all[at]) === name);
    const shown = type ? of(type) : typeNames.flatMap((name) => of(name).slice(0, Math.ceil(N_MARKERS / typeNames.length)));
    const gene = (tile) => shown[Math.floor(tile / typeNames.length)];
    const levels = GW.range(shown.length * typeNames.length).map((tile) => shades[(tile % typeNames.length) * all.length + gene(tile)]);
    const names = (tile) => `${genes.gene(all[gene(tile)])} in ${typeNames[tile % typeNames.length]}: ${Math.round(100 * levels[tile])}% of its highest`;
    const title = type ? `The panel's genes that are highest in ${type}` : "The first genes that were chosen for each type";
    byId("marker-note").textContent = `${title}${type ? `: ${shown.length}` : ""}.`;
    GW.draw("markers", shown.length ? panel.markers : null, {
      title,
      y: { ...GW.unpack(panel.markers).y, names: shown.map((at) => genes.gene(all[at])), high: shown.length - 0.5 },
      swap: { levels: { shades: levels, names } },
      onPick: (tile) => find(all[gene(tile)]),
    });
  }

  function chooseMarkers(type) {
    byId("gene-type").value = type;
    byId("gene-filter").value = type ? "in the panel" : "";
    drawMarkers();
    listGenes();
  }

  function listTypes() {
    const types = GW.columns(panel.cellTypes);
    const ofCells = [
      panel.hasDonors ? numberColumn("Donors", types.n_donors, whole) : { title: "Donors", value: () => "unknown", style: () => "muted" },
      numberColumn("RNA per cell", types.rna_content, { hint: "Counts in an average cell" }),
    ];
    new GW.Table("type-table", { noun: "types" }).show([
      { title: "Cell type", value: types.cell_type },
      numberColumn(panel.isSorted ? "Profiles" : "Cells", types.n_cells, whole),
      ...(panel.isSorted ? [] : ofCells),
      numberColumn("Panel genes highest here", types.n_markers, whole),
      { title: "Status", value: types.status, style: (row) => (types.status(row) === "used" ? "muted" : "warn") },
    ], GW.range(panel.cellTypes.length));
  }

  function listPairs() {
    const pairs = GW.columns(panel.pairs);
    new GW.Table("pair-table", { noun: "pairs", pageSize: 5 }).show([
      { title: "Pair", value: (row) => `${pairs.cell_type(row)} and ${pairs.other(row)}` },
      numberColumn("Different genes", pairs.n_distinct, whole),
      { title: "Verdict", value: (row) => (pairs.alike(row) ? "cannot be told apart" : ""), style: () => "warn" },
    ], GW.range(panel.pairs.length));
  }

  function listSelectionEffect() {
    const effect = GW.columns(panel.selection);
    new GW.Table("selection-table").show([
      { title: "Cell type", value: effect.cell_type },
      { title: "Genes", value: effect.genes },
      numberColumn("Compared", effect.n_genes, whole),
      numberColumn("Median variance", effect.median_variance),
      numberColumn("Median overdispersion", effect.median_overdispersion),
      numberColumn("RMS correlation", effect.rms_correlation, { hint: "Between genes, beyond that of noise" }),
    ], GW.range(panel.selection.length));
  }

  const fates = GW.distinct(panel.genes, "reason").filter(Boolean).map((reason) => new Option(reason, reason));
  byId("gene-filter").append(new Option("All genes", ""), new Option("in the panel"), ...fates);
  for (const id of ["gene-filter", "gene-type"]) GW.link.menu(id, listGenes);
  GW.link.menu("marker-type", chooseMarkers);
  listGenes();
  listTypes();
  listPairs();
  if (panel.signature) {
    drawMarkers();
    drawSignature();
  }
  for (const [id, chart] of Object.entries(GW.data.scores ?? {})) GW.draw(id, chart);
  if (byId("selection-table")) listSelectionEffect();
  document.body.dataset.drawn = "";
})();
