// The plots of the checks and of the fit.
"use strict";
GW.drawChecks = (() => {
  const { data, palette, format, series, byId } = GW;

  /** Draw a plot, or hide its place if there is nothing to draw. */
  function plotIf(wanted, id, plot) {
    byId(id).parentElement.hidden = !wanted;
    if (wanted) GW.plot(id, plot);
  }

  function shuffles(test, checks) {
    const points = Array.from(checks.shuffles, (y, at) => ({ x: at + 1, y, name: `Shuffle ${at + 1}`, note: `${y} called` }));
    plotIf(points.length, "shuffles", {
      series: [{ ...series.dots("", points, palette.down, 4), clip: false }],
      x: { title: "shuffle", whole: true, min: 0.5, max: points.length + 0.5 },
      y: { title: "genes called", whole: true, min: 0, suggestedMax: 1.1 * test.nCalled + 1 },
      guides: [{ y: test.nCalled, name: `true labels: ${format.count(test.nCalled)}`, colour: palette.up }],
    });
  }

  function donorMap(type) {
    const rows = GW.unpack(type.rows);
    const points = type.labels.map((name, row) => ({
      x: rows.map_x[row], y: rows.map_y[row], name, note: data.hasCells ? `${format.count(rows.n_cells[row])} cells` : "",
    }));
    // A continuous condition is shown as its lower and upper half.
    const values = [...new Set(rows.x)].sort((a, b) => a - b);
    const middle = values[Math.floor((values.length - 1) / 2)];
    const groups = data.levels.length ? data.levels : ["≤", ">"].map((sign) => `${data.condition} ${sign} ${format.number(middle)}`);
    const group = (row) => (data.levels.length ? rows.level[row] : Number(rows.x[row] > middle));
    GW.plot("donor-map", {
      series: groups.map((label, at) =>
        series.dots(label, points.filter((_, row) => group(row) === at), palette.groups[at % palette.groups.length], 4)),
      x: { title: "first axis of expression", grace: "5%" },
      y: { title: "second axis", grace: "5%" },
      labels: points.filter((_, row) => rows.is_odd[row]).map((point) => ({ ...point, ringed: true })),
    });
  }

  function power(checks) {
    const points = Array.from(checks.powerChange, (y, at) => ({
      x: checks.powerMean[at], y, name: `log2 FC ${format.number(y)}`, note: `${format.count(checks.powerGenes[at])} genes`,
    }));
    plotIf(points.length, "power", {
      series: [series.line(points, palette.down, 3)],
      x: { title: "mean count", log: true },
      y: { title: "detectable log2 FC", min: 0 },
    });
  }

  function histogram(test, { histogram: counts }) {
    GW.plot("histogram", {
      series: [series.bars(Array.from(counts, (y, bin) => ({ x: (bin + 0.5) / counts.length, y })), palette.bars)],
      x: { title: "p-value", min: 0, max: 1, grid: { display: false } },
      y: { title: "genes", min: 0, whole: true },
      guides: [{ y: test.nTested / counts.length, name: "uniform" }],
    });
  }

  function agreement(fit) {
    // log(1 + count) keeps the zeros, and spreads the small counts that most pairs have.
    const [x, y] = [fit.observed, fit.fitted].map((values) => (pair) => Math.log1p(values[pair]));
    const pairs = GW.range(fit.far.length);
    const top = 1.04 * Math.max(...pairs.map(x), ...pairs.map(y), 1);
    const cloud = (far) => GW.thin(pairs.filter((pair) => fit.far[pair] === far), x, y).map((pair) => ({ x: x(pair), y: y(pair) }));
    const ticks = [0, 1, 3, 10, 30, 100, 1000, 10000].map((count) => [Math.log1p(count), format.count(count)]);
    GW.plot("agreement", {
      series: [
        { ...series.line([{ x: 0, y: 0 }, { x: top, y: top }], palette.ink), borderDash: [5, 4], borderWidth: 1 },
        series.dots("beyond 3 SD", cloud(1), palette.up),
        series.dots("within", cloud(0), `${palette.down}70`),
      ],
      x: { title: "observed count", min: -0.1, max: top, ticks },
      y: { title: "fitted mean", min: -0.1, max: top, ticks },
    });
  }

  function fitPlots(fit) {
    GW.plot("convergence", {
      series: [series.line(Array.from(fit.fall, (y, at) => ({ x: fit.iteration[at], y })), palette.down, 1.5)],
      x: { title: "iteration", whole: true },
      y: { title: "objective above final", log: true },
    });
    agreement(fit);
    const point = (at) => ({ x: fit.mean[at], y: fit.rate[at], name: data.genes[fit.gene[at]] });
    GW.plot("dispersion", {
      series: Object.entries(palette.dispersion).map(([status, colour], code) =>
        series.dots(status, GW.range(fit.rate.length).filter((at) => fit.status[at] === code).map(point), `${colour}90`, 1.6)),
      x: { title: "mean count", log: true },
      y: { title: "relative rate", log: true, ...(data.cap && { suggestedMax: 3 * data.cap }) },
      guides: data.cap ? [{ y: data.cap, name: "cap" }] : [],
    });
  }

  return (test) => {
    const [checks, type] = [GW.unpack(test.checks), data.cellTypes[test.type]];
    histogram(test, checks);
    if (data.checks) {
      shuffles(test, checks);
      donorMap(type);
      power(checks);
    }
    if (type.fit) fitPlots(GW.unpack(type.fit));
  };
})();
