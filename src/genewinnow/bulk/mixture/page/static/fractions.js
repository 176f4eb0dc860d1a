// The stacked bars, one type's intervals, and the tables of estimates and of differences between groups.
"use strict";
(() => {
  const { data, palette, format, series, byId, numberColumn } = GW;
  const [samples, estimates] = [GW.columns(data.samples), GW.columns(data.estimates)];
  const order = Array.from(GW.unpack(data.arrays).order);
  const rowOf = (sample, type) => sample * (data.estimates.length / order.length) + type;
  const isFitted = (sample) => samples.status(sample) === "fitted";
  const percent = { text: format.percent };
  const span = (low, high) => (Number.isNaN(low) ? "–" : `${format.percent(low)} to ${format.percent(high)}`);
  const told = (row) => `${format.percent(estimates.fraction(row))} (${span(estimates.ci_low(row), estimates.ci_high(row))})`;
  const intervalColumn = ({ ci_low, ci_high }) => ({
    title: "95% interval", hint: "Sorts by width", numeric: true,
    value: (row) => ci_high(row) - ci_low(row), text: (_, row) => span(ci_low(row), ci_high(row)),
  });
  const sampleAxis = () => GW.namedAxis(
    data.groups.length ? `samples, by group: ${data.groups.join(", ")}` : "samples", order.map(samples.sample), innerWidth / 28,
  );
  const table = new GW.Table("estimate-table", { noun: "estimates" });

  function drawComposition() {
    const half = order.length > 150 ? 0.5 : 0.42;
    const stacks = order.map((sample) => {
      let top = 0;
      return isFitted(sample) ? data.types.map((_, type) => (top += 100 * estimates.fraction(rowOf(sample, type)))) : [];
    });
    GW.tiles("composition", {
      x: sampleAxis(),
      y: { title: "%", min: 0, max: 100 },
      draw: (fill) => stacks.forEach((tops, place) => tops.forEach((top, type) => {
        fill(place - half, place + half, tops[type - 1] ?? 0, top, data.colours[type]);
      })),
      tell(x, y) {
        const [sample, type] = [order[Math.round(x)], stacks[Math.round(x)].findIndex((top) => top >= y)];
        return `${samples.sample(sample)}: ${type < 0 ? samples.status(sample) : `${data.types[type]} ${told(rowOf(sample, type))}`}`;
      },
    });
    GW.key("composition-key", data.types.map((name, type) => [name, data.colours[type]]));
  }

  function drawIntervals() {
    const type = Number(byId("type").value);
    const points = order.flatMap((sample, x) => {
      const row = rowOf(sample, type);
      const point = { x, y: 100 * estimates.fraction(row), row, group: samples.group(sample), name: samples.sample(sample), note: told(row) };
      return isFitted(sample) ? [point] : [];
    });
    const colourOf = (group) => (group < 0 ? palette.ink : palette.groups[group % palette.groups.length]);
    const bars = points.flatMap(({ x, row }) => [estimates.ci_low(row), estimates.ci_high(row), NaN].map((y) => ({ x, y: 100 * y })));
    const dots = [-1, ...data.groups.keys()].map((group) => ({
      ...series.dots(data.groups[group] ?? "", points.filter((point) => point.group === group), colourOf(group), points.length > 150 ? 1.5 : 3.5),
      clip: false,
    }));
    GW.plot("intervals", {
      series: [...dots, series.line(bars, palette.quiet)],
      x: sampleAxis(),
      y: { title: `${format.short(data.types[type])}, %`, min: 0 },
      guides: data.groupMeans[type].map(([name, mean]) => ({ y: 100 * mean, name: `mean of ${name}`, colour: colourOf(data.groups.indexOf(name)) })),
    });
  }

  function listEstimates() {
    const wanted = data.estimates.texts.cell_type[byId("estimate-filter").value];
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
    const side = (row) => (tests.padj(row) < -Math.log10(0.05) ? "" : tests.difference(row) > 0 ? "up" : "down");
    new GW.Table("comparison-table", { noun: "comparisons" }).show([
      { title: "Cell type", value: tests.cell_type },
      { title: "Contrast", value: tests.contrast },
      { title: "Samples", value: (row) => `${tests.n_case(row)} vs ${tests.n_control(row)}`, minor: true },
      numberColumn("Case mean", tests.mean_case, percent),
      numberColumn("Control mean", tests.mean_control, percent),
      numberColumn("Difference", tests.difference, { ...percent, style: side, hint: "In percentage points" }),
      intervalColumn(tests),
      GW.pvalueColumn("Adjusted p", tests.padj),
    ], GW.range(data.comparisons.length).sort((a, b) => tests.padj(b) - tests.padj(a)));
  }

  const choices = data.estimates.texts.cell_type.map((name, number) => new Option(name, number));
  byId("estimate-filter").append(new Option("All types", "all"), ...choices);
  byId("estimate-filter").addEventListener("change", listEstimates);
  byId("type").addEventListener("change", drawIntervals);
  drawComposition();
  drawIntervals();
  listEstimates();
  if (byId("comparison-table")) listComparisons();
})();
