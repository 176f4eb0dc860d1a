// The fractions by group, by sample and by type, and the tables of estimates and of differences between groups.
"use strict";
(() => {
  const { data, format, byId, numberColumn } = GW;
  const estimates = GW.columns(data.estimates);
  const types = GW.distinct(data.estimates, "cell_type");
  const percent = { text: format.percent };
  const upTo = (high) => (Number.isNaN(high) ? "or more" : `to ${format.percent(high)}`);
  const span = (low, high) => (Number.isNaN(low) ? "–" : `${format.percent(low)} ${upTo(high)}`);
  const told = (row) => `${format.percent(estimates.fraction(row))} (${span(estimates.ci_low(row), estimates.ci_high(row))})`;
  const intervalColumn = ({ ci_low, ci_high }) => ({
    ...GW.intervalColumn(ci_low, ci_high), text: (_, row) => span(ci_low(row), ci_high(row)),
  });
  const samples = GW.columns(data.samples);
  const sampleNames = GW.unpack(data.samples.columns.sample);
  const ofSample = new GW.Table("one-sample-table", { noun: "types", pageSize: 12, title: () => sampleNames[byId("sample").value] });
  const table = new GW.Table("estimate-table", { noun: "estimates" });

  const swap = { estimates: { names: (row) => `${estimates.sample(row)}: ${estimates.cell_type(row)} ${told(row)}` } };
  const onPick = (row) => {
    GW.chooseSample(sampleNames.indexOf(estimates.sample(row)));
    byId("one-sample").scrollIntoView({ block: "nearest" });
  };

  function showSample() {
    const sample = Number(byId("sample").value);
    const rows = GW.range(data.estimates.length).filter((row) => estimates.sample(row) === sampleNames[sample]);
    const isFitted = samples.status(sample) === "fitted";
    const fault = isFitted ? samples.flag(sample) && `Flagged: ${samples.flag(sample)}.` : `Not fitted: ${samples.status(sample)}.`;
    const group = samples.group?.(sample) ? `In the group '${samples.group(sample)}'. ` : "";
    Object.assign(byId("sample-verdict"), { textContent: group + (fault || "Its fit raises no flag."), className: fault ? "flag" : "muted" });
    const known = rows.filter((row) => !Number.isNaN(estimates.fraction(row)));
    GW.draw("sample-fractions", known.length ? data.oneSample : null, {
      swap: { estimates: { ...swap.estimates, rows: known } },
      title: [sampleNames[sample], fault].filter(Boolean).join("\n"),
    });
    ofSample.show([
      { title: "Cell type", value: estimates.cell_type },
      numberColumn("Fraction", estimates.fraction, percent),
      intervalColumn(estimates),
    ], rows);
  }

  /** The menu holds the chosen sample, and every part of the page that shows one listens to it. */
  GW.chooseSample = (sample) => {
    byId("sample").value = sample;
    byId("sample").dispatchEvent(new Event("change"));
  };

  function drawIntervals() {
    GW.draw("intervals", data.intervals[byId("type").value], { swap, onPick });
    if (byId("trend")) GW.draw("trend", data.trends[byId("type").value], { swap, onPick });
  }

  function listEstimates() {
    const wanted = types[byId("estimate-filter").value];
    table.show([
      { title: "Sample", value: estimates.sample },
      { title: "Cell type", value: estimates.cell_type },
      numberColumn("Fraction", estimates.fraction, percent),
      intervalColumn(estimates),
      numberColumn("Share of RNA", estimates.rna_fraction, percent),
      { title: "Status", value: estimates.status, style: (row) => (estimates.status(row) === "fitted" ? "muted" : "warn") },
    ], GW.range(data.estimates.length).filter((row) => wanted === undefined || estimates.cell_type(row) === wanted));
  }

  function listComparisons() {
    const tests = GW.columns(data.comparisons);
    const isCalled = (row) => tests.padj(row) >= -Math.log10(0.05) && !Number.isNaN(tests.difference(row));
    const side = (row) => (!isCalled(row) ? "" : tests.difference(row) > 0 ? "up" : "down");
    const hasGroups = (row) => !Number.isNaN(tests.mean_case(row));
    // A slope may be tiny in the units of its column.
    const effect = (value, row) =>
      hasGroups(row) || Number.isNaN(value) ? format.percent(value) : `${Number((100 * value).toPrecision(3))}%`;
    const interval = (_, row) =>
      Number.isNaN(tests.ci_low(row)) ? "–" : `${effect(tests.ci_low(row), row)} to ${effect(tests.ci_high(row), row)}`;
    const ofGroups = [
      { title: "Samples", value: (row) => (hasGroups(row) ? `${tests.n_case(row)} vs ${tests.n_control(row)}` : "–") },
      numberColumn("Case mean", tests.mean_case, percent),
      numberColumn("Control mean", tests.mean_control, percent),
    ];
    new GW.Table("comparison-table", { noun: "comparisons" }).show([
      { title: "Cell type", value: tests.cell_type },
      { title: "Contrast", value: tests.contrast },
      ...(GW.range(data.comparisons.length).some(hasGroups) ? ofGroups : []),
      numberColumn("Difference", tests.difference, { text: effect, style: side, hint: "In percentage points; a slope is per unit" }),
      { ...intervalColumn(tests), text: interval },
      GW.pvalueColumn("Adjusted p", tests.padj),
    ], GW.range(data.comparisons.length).sort((a, b) => tests.padj(b) - tests.padj(a)));
  }

  const choices = types.map((name, number) => new Option(name, number));
  byId("estimate-filter").append(new Option("All types", "all"), ...choices);
  GW.link.menu("estimate-filter", listEstimates);
  GW.link.menu("type", drawIntervals);
  byId("sample").value = GW.unpack(data.fits.kept)[0];
  GW.link.menu("sample", showSample);
  byId("by-group-card").hidden = !data.byGroup;
  GW.draw("by-group", data.byGroup, { swap, onPick });
  GW.draw("composition", data.composition, { swap, onPick });
  showSample();
  drawIntervals();
  listEstimates();
  if (byId("comparison-table")) listComparisons();
})();
