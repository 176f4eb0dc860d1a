// The genes that change within types, one of them by sample, and how many genes each type resolves.
"use strict";
(() => {
  const { format, byId, numberColumn } = GW;
  const { expression } = GW.data;
  if (!expression) return;

  // Only the first rows have a chart.
  function drawGene(genes, row) {
    const chart = expression.drawn[row];
    byId("type-gene-card").hidden = !chart;
    if (!chart) return;
    byId("type-gene-name").textContent = `${genes.symbol(row)} in ${genes.cell_type(row)}`;
    GW.draw("type-gene", chart);
  }

  function listChanges() {
    const genes = GW.columns(expression.listed);
    const pick = (row) => {
      table.pick(row);
      drawGene(genes, row);
    };
    const onPick = expression.drawn.length ? pick : null;
    const side = (row) => (genes.log2fc(row) > 0 ? "up" : genes.log2fc(row) < 0 ? "down" : "");
    const table = new GW.Table("type-gene-table", { noun: "changes", onPick });
    table.show([
      { title: "Gene", value: genes.symbol },
      { title: "Cell type", value: (row) => genes.cell_type(row) || "cannot be told", style: (row) => (genes.cell_type(row) ? "" : "muted") },
      { title: "Contrast", value: genes.contrast },
      numberColumn("log2 fold change", genes.log2fc, { style: side }),
      numberColumn("Share of the gene", genes.share, { text: format.percent, hint: "The type's part of the gene's RNA" }),
      GW.pvalueColumn("Adjusted p", genes.padj, "Of the type; or of the gene, if its type cannot be told"),
    ], GW.range(expression.listed.length));
    const linked = Number(GW.link.keep("change", () => table.picked || ""));
    if (onPick) pick(expression.drawn[linked] ? linked : 0);
  }

  GW.draw("resolution", expression.resolution);
  if (expression.changes) GW.draw("type-changes", expression.changes);
  if (byId("type-gene-table")) listChanges();
})();
