// The stacked bars, one type's intervals, and the tables of estimates and of differences between groups.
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
    title: "95% interval", hint: "Sorts by width", numeric: true,
    value: (row) => ci_high(row) - ci_low(row), text: (_, row) => span(ci_low(row), ci_high(row)),
  });
  const table = new GW.Table("estimate-table", { noun: "estimates" });

  const swap = { estimates: { names: (row) => `${estimates.sample(row)}: ${estimates.cell_type(row)} ${told(row)}` } };
  function drawIntervals() {
    GW.draw("intervals", data.intervals[byId("type").value], { swap });
    if (byId("trend")) GW.draw("trend", data.trends[byId("type").value], { swap });
  }

  function listEstimates() {
    const wanted = types[byId("estimate-filter").value];
    table.show([
      { title: "Sample", value: estimates.sample },
      { title: "Cell type", value: estimates.cell_type },
      numberColumn("Fraction", estimates.fraction, percent),
      intervalColumn(estimates),
      numberColumn("Share of RNA", estimates.rna_fraction, { ...percent, minor: true }),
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
      { title: "Samples", value: (row) => (hasGroups(row) ? `${tests.n_case(row)} vs ${tests.n_control(row)}` : "–"), minor: true },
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
  byId("estimate-filter").addEventListener("change", listEstimates);
  byId("type").addEventListener("change", drawIntervals);
  GW.draw("composition", data.composition, { swap });
  drawIntervals();
  listEstimates();
  if (byId("comparison-table")) listComparisons();
})();
