// How well each sample is described, and which types' errors go together.
"use strict";
(() => {
  const { data, palette, format, series, byId, numberColumn } = GW;
  const N_LABELS = 6;
  const [samples, genes] = [GW.columns(data.samples), GW.columns(data.bulkGenes)];
  const { kept, observed, fitted, correlation } = GW.unpack(data.arrays);
  const used = GW.range(data.bulkGenes.length).filter((row) => genes.status(row) === "used");
  const isFitted = (row) => samples.status(row) === "fitted";
  const fault = (row) => (isFitted(row) ? samples.flag(row) : `not fitted: ${samples.status(row)}`);
  const table = new GW.Table("sample-table", { noun: "samples", onPick: pick });

  function listSamples() {
    const fold = { text: (value) => (Number.isNaN(value) ? "–" : `${value.toFixed(2)}×`) };
    const worstFirst = (a, b) => Boolean(fault(b)) - Boolean(fault(a)) || (samples.residual(b) || 0) - (samples.residual(a) || 0);
    table.show([
      { title: "Sample", value: samples.sample },
      numberColumn("Misfit", samples.misfit, fold),
      numberColumn("Residual", samples.residual, fold),
      numberColumn("Correlation", samples.correlation, { minor: true, hint: "Of log values with the reference's prediction" }),
      numberColumn("Excess RNA", samples.excess, { minor: true, text: format.percent, hint: "Far beyond what the reference allows" }),
      { title: "Verdict", value: (row) => fault(row) || "fitted", style: (row) => (fault(row) ? "warn" : "muted") },
    ], GW.range(data.samples.length).sort(worstFirst));
  }

  function remark(sample, isKept) {
    if (!isFitted(sample)) return `This sample was ${fault(sample)}.`;
    if (!isKept) {
      return `To keep this file small, it has the genes of the ${format.count(kept.length)} worst samples only. ` +
        "In Python, genewinnow.plot.observed_against_fitted draws any sample.";
    }
    const alone = GW.range(data.samples.length).filter(isFitted).length === 1;
    return `The fit includes the platform correction${alone ? ", which absorbs nearly all of a lone sample's misfit" : ""}.`;
  }

  function pick(sample) {
    const at = kept.indexOf(sample);
    table.pick(sample);
    byId("sample-name").textContent = samples.sample(sample);
    byId("sample-note").textContent = remark(sample, at >= 0);
    byId("agreement").parentElement.hidden = at < 0;
    if (at < 0) return;
    const points = used.map((row, gene) => {
      const [x, y] = [fitted, observed].map((values) => Math.exp(values[at * used.length + gene] / data.stepsPerLog));
      return { x, y, name: genes.gene(row), note: `highest in ${genes.highest_in(row)}` };
    });
    const gap = ({ x, y }) => Math.abs(Math.log((y + 10) / (x + 10))); // small counts stray by chance
    const ends = [Math.min, Math.max].map((end) => end(...points.map(({ x }) => x))).map((x) => ({ x, y: x }));
    GW.plot("agreement", {
      series: [series.line(ends, palette.ink), series.dots("", points, `${palette.down}99`)],
      x: { title: "fitted + 1", log: true },
      y: { title: "observed + 1", log: true },
      labels: [...points].sort((a, b) => gap(b) - gap(a)).slice(0, N_LABELS),
    });
  }

  function drawTradeOffs() {
    const value = (column, row) => correlation[row * data.types.length + column];
    const colour = (r) => GW.shade(r < 0 ? palette.up : palette.down, Math.abs(r));
    GW.fitRows("trade-offs", data.types.length, 190);
    GW.heatMap("trade-offs", {
      x: GW.namedAxis("", data.types),
      y: GW.namedAxis("", data.types),
      colour: (column, row) => (column === row ? "#edf0f3" : colour(value(column, row))),
      tell: (column, row) => (column === row ? "" : `${data.types[row]} and ${data.types[column]}: ${format.number(value(column, row))}`),
    });
  }

  function listGenes() {
    const matched = numberColumn("log2 ratio in matched bulks", genes.matched_log2_ratio);
    new GW.Table("bulk-gene-table", { noun: "genes" }).show([
      { title: "Gene", value: genes.gene },
      { title: "Highest in", value: genes.highest_in },
      numberColumn("log2 bulk / reference", genes.log2_ratio, { hint: "In the mean sample" }),
      ...(genes.matched_log2_ratio ? [matched] : []),
      numberColumn("Weight", genes.weight, { minor: true, hint: "In the fit of the mean sample" }),
      { title: "Status", value: genes.status, style: (row) => (genes.status(row) === "used" ? "muted" : "warn") },
    ], GW.range(data.bulkGenes.length));
  }

  listSamples();
  pick(kept[0]);
  drawTradeOffs();
  listGenes();
})();
