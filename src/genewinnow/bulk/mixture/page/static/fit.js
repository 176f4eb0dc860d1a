// How well each sample is described, and which types' errors go together.
"use strict";
(() => {
  const { data, format, byId, numberColumn } = GW;
  const samples = GW.columns(data.samples);
  const genes = GW.columns(data.bulkGenes);
  const { kept, logObserved, logFitted, furthest } = GW.unpack(data.fits);
  const isFitted = (row) => samples.status(row) === "fitted";
  const fault = (row) => (isFitted(row) ? samples.flag(row) : `not fitted: ${samples.status(row)}`);
  const table = new GW.Table("sample-table", { noun: "samples", onPick: GW.chooseSample });

  function listSamples() {
    const fold = { text: (value) => (Number.isNaN(value) ? "–" : `${value.toFixed(2)}×`) };
    const worstFirst = (a, b) => Boolean(fault(b)) - Boolean(fault(a)) || (samples.residual(b) || 0) - (samples.residual(a) || 0);
    table.show([
      { title: "Sample", value: samples.sample },
      numberColumn("Misfit", samples.misfit, fold),
      numberColumn("Residual", samples.residual, fold),
      numberColumn("Correlation", samples.correlation, { hint: "Of log values with the reference's prediction" }),
      numberColumn("Excess RNA", samples.excess, { text: format.percent, hint: "Far beyond what the reference allows" }),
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
    if (at < 0) return GW.draw("agreement", null);
    const ofSample = (values) => values.subarray((at * values.length) / kept.length, ((at + 1) * values.length) / kept.length);
    const [x, y] = [logFitted, logObserved].map((logs) => ofSample(logs).map(Math.exp));
    GW.draw("agreement", data.agreement, {
      swap: { genes: { x, y }, furthest: { x, y, rows: ofSample(furthest) } },
      title: `${samples.sample(sample)}: observed against fitted`,
    });
  }

  function drawTradeOffs() {
    const { x: { names: types }, marks: [{ shades }] } = GW.unpack(data.tradeOffs);
    const pair = (tile) => `${types[Math.floor(tile / types.length)]} and ${types[tile % types.length]}`;
    const names = (tile) => (Number.isNaN(shades[tile]) ? "" : `${pair(tile)}: ${format.number(shades[tile])}`);
    GW.draw("trade-offs", data.tradeOffs, { swap: { pairs: { names } } });
  }

  function listGenes() {
    const matched = numberColumn("log2 ratio in matched bulks", genes.matched_log2_ratio);
    new GW.Table("bulk-gene-table", { noun: "genes" }).show([
      { title: "Gene", value: genes.symbol },
      { title: "Highest in", value: genes.highest_in },
      numberColumn("log2 bulk / reference", genes.log2_ratio, { hint: "In the mean sample" }),
      ...(genes.calibrated_log2_ratio ? [numberColumn("log2 ratio in the calibration", genes.calibrated_log2_ratio)] : []),
      ...(genes.matched_log2_ratio ? [matched] : []),
      numberColumn("Weight", genes.weight, { hint: "In the fit of the mean sample" }),
      { title: "Status", value: genes.status, style: (row) => (genes.status(row) === "used" ? "muted" : "warn") },
    ], GW.range(data.bulkGenes.length));
  }

  listSamples();
  pick(Number(byId("sample").value));
  byId("sample").addEventListener("change", ({ target }) => pick(Number(target.value)));
  drawTradeOffs();
  listGenes();
})();
