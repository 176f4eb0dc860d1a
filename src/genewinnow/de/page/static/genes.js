// The volcano, the gene table and the donor plot, which share one chosen gene and one marked set.
// A row is a gene's rank in the test: the calls come first, and the untested genes last.
"use strict";
GW.genes = (() => {
  const { data, palette, format, series, byId } = GW;
  const N_LABELS = 10;
  let test, type, genes, volcano;
  let [picked, markedSet, marked] = [0, "", new Set()];

  const table = new GW.Table("gene-table", { noun: "genes", onPick: pick });
  const setTable = byId("set-table") && new GW.Table("set-table", {
    noun: "gene sets",
    pageSize: 8,
    onPick(row) {
      mark(String(GW.unpack(test.enrichment).set[row]));
      byId("genes").scrollIntoView();
    },
  });

  const name = (row) => data.genes[genes.gene[row]];
  const isCalled = (row) => row < test.nCalled;
  const isTested = (row) => row < test.nTested;
  const culprit = (row) => test.names.donor[genes.donor[row]] ?? "";
  const source = (row) => test.names.ambient[genes.ambient[row]] ?? "";
  const change = (row) => genes.log2fc?.[row];
  const interval = (row) => [genes.low, genes.high].map((end) => format.number(end[row])).join(" to ");

  const FILTERS = {
    all: () => true,
    called: isCalled,
    up: (row) => isCalled(row) && change(row) > 0,
    down: (row) => isCalled(row) && change(row) < 0,
    fragile: (row) => culprit(row) !== "",
    ambient: (row) => source(row) !== "",
    marked: (row) => marked.has(genes.gene[row]),
    untested: (row) => !isTested(row),
  };

  function remark(row) {
    if (!isTested(row)) return `not tested: ${test.names.reason[genes.reason[row - test.nTested]]}`;
    if (!isCalled(row)) return "";
    const doubts = [culprit(row) && `rests on ${culprit(row)}`, source(row) && `stray RNA from ${source(row)}?`];
    return ["called", ...doubts.filter(Boolean)].join("; ");
  }

  function columns() {
    const side = (row) => (FILTERS.up(row) ? "up" : FILTERS.down(row) ? "down" : "");
    const effects = [
      { title: "log2 FC", hint: data.foldChange, value: change, numeric: true, descending: true, style: side },
      {
        title: "95% interval",
        hint: "Sorts by width",
        minor: true,
        value: (row) => genes.high[row] - genes.low[row],
        text: (_, row) => (isTested(row) ? interval(row) : "–"),
        numeric: true,
      },
    ];
    const overall = GW.pvalueColumn("Across types", (row) => genes.padjAll[row], "Adjusted over all cell types");
    return [
      { title: "Gene", value: name },
      { title: "Mean count", hint: data.hasCells ? "Per cell" : "Per sample",
        value: (row) => genes.mean[row], numeric: true, descending: true, minor: true },
      ...(test.joint ? [] : effects),
      { ...GW.pvalueColumn("p-value", (row) => genes.p[row]), minor: true },
      GW.pvalueColumn("Adjusted p", (row) => genes.padj[row], "The false discovery rate at which the gene is called, within this comparison"),
      ...(genes.padjAll ? [{ ...overall, minor: true }] : []),
      { title: "Verdict", value: remark, style: (row) => (culprit(row) || source(row) ? "warn" : "muted") },
    ];
  }

  function list(filter = byId("filter").value) {
    byId("filter").value = filter;
    table.show(columns(), GW.range(genes.gene.length).filter(FILTERS[filter]));
  }

  function listSets() {
    const sets = GW.unpack(test.enrichment);
    const count = (title, values) => ({ title, value: (row) => values[row], text: format.count, numeric: true, descending: true });
    const signed = [
      { title: "Leans", value: (row) => ["", "up", "down"][sets.direction[row]] },
      GW.pvalueColumn("Adjusted p of leaning", (row) => sets.directionPadj[row]),
    ];
    const heads = [
      { title: "Gene set", value: (row) => data.setNames[sets.set[row]] },
      count("Tested", sets.tested),
      count("Called", sets.called),
      { title: "Expected", hint: "Calls in a random set of this size", value: (row) => sets.expected[row], numeric: true },
      GW.pvalueColumn("p-value", (row) => sets.p[row], "A dash means too few tested genes in or outside the set"),
      GW.pvalueColumn("Adjusted p", (row) => sets.padj[row]),
      ...(test.joint ? [] : signed),
    ];
    setTable.picked = markedSet === "" ? null : sets.set.indexOf(Number(markedSet));
    setTable.show(heads, GW.range(sets.set.length));
  }

  const across = (row) => (test.joint ? genes.mean[row] : change(row));
  const height = (row) => Math.min(genes.p[row], test.zeroHeight);
  const point = (row) => ({
    x: across(row), y: height(row), row, name: name(row), note: `adjusted p ${format.pvalue(genes.padj[row])}`,
  });

  function labels() {
    const leading = GW.range(Math.min(N_LABELS, test.nCalled)).filter((row) => row !== picked).map(point);
    return isTested(picked) ? [{ ...point(picked), ringed: true }, ...leading] : leading;
  }

  function drawVolcano() {
    const rows = GW.range(test.nTested);
    const cloud = (kind, label, keep, colour) => {
      const chosen = rows.filter(keep);
      const shown = GW.thin(chosen, test.joint ? (row) => Math.log(across(row)) : across, height);
      return kind(`${label} (${format.count(chosen.length)})`, shown.map(point), colour);
    };
    const calls = test.joint
      ? [cloud(series.dots, "called", isCalled, palette.up)]
      : [cloud(series.dots, "up", FILTERS.up, palette.up), cloud(series.dots, "down", FILTERS.down, palette.down)];
    volcano = GW.plot("volcano", {
      series: [
        cloud(series.rings, data.setNames[markedSet], FILTERS.marked, palette.marks[0]),
        { ...cloud(series.dots, "p = 0, at the top", (row) => genes.p[row] === Infinity, palette.ink), pointStyle: "triangle", pointRadius: 4 },
        ...calls.map((each) => ({ ...each, pointRadius: 2.6 })),
        cloud(series.dots, "not called", (row) => !isCalled(row), palette.quiet),
      ],
      x: test.joint ? { title: "mean count (a joint test has no fold change)", log: true } : { title: data.foldChange },
      y: { title: "−log10 p-value", min: 0, suggestedMax: test.zeroHeight },
      guides: test.fdrHeight === null ? [] : [{ y: test.fdrHeight, name: `FDR ${data.fdr}` }],
      labels: labels(),
      onPick: ({ row }) => pick(row),
    });
  }

  function drawDonors() {
    const [rows, counts] = [GW.unpack(type.rows), GW.unpack(type.counts)];
    const at = counts.gene.indexOf(genes.gene[picked]);
    byId("gene-donors").parentElement.hidden = at < 0;
    if (at < 0) {
      const omitted = `To keep this file small, it has the donors of the leading ${format.count(type.nLeading)} genes only. ` +
        "In Python, genewinnow.plot.gene draws any gene.";
      byId("gene-note").textContent = isTested(picked) ? omitted : "";
      return;
    }
    const points = type.labels.map((label, row) => {
      const count = counts.values[at * type.labels.length + row];
      const cells = data.hasCells ? ` in ${format.count(rows.n_cells[row])} cells` : "";
      const note = `${format.count(count)} counts${cells}`;
      return { x: rows.x[row], y: count * rows.per_million[row], name: label, note };
    });
    const visit = (held) => ({ x: points[held[0]].x, y: held.reduce((sum, row) => sum + points[row].y, 0) / held.length });
    const lines = type.lines.flatMap((line) => [...line.map(visit), { x: points[0].x, y: NaN }]);
    const colours = Array.from(rows.level, (level) => palette.groups[level % palette.groups.length]);
    const levels = { min: -0.6, max: data.levels.length - 0.4, ticks: data.levels.map((level, place) => [place, level]) };
    GW.plot("gene-donors", {
      series: [{ ...series.dots("", points, colours, points.length > 80 ? 2.5 : 4), clip: false }, series.line(lines, palette.quiet)],
      x: { title: data.condition, ...(data.levels.length ? levels : { grace: "4%" }) },
      y: { title: "counts per million", min: 0, grace: "4%" },
      labels: points.filter((_, row) => type.donors[row] === culprit(picked)).map((each) => ({ ...each, ringed: true })),
    });
    byId("gene-note").textContent = `Not adjusted for covariates.${lines.length ? " Lines join each donor's conditions." : ""}`;
  }

  function describe() {
    const facts = [remark(picked) || "not called"];
    if (isTested(picked)) facts.unshift(`adjusted p ${format.pvalue(genes.padj[picked])}`);
    if (isTested(picked) && !test.joint) facts.unshift(`log2 FC ${format.number(change(picked))} (${interval(picked)})`);
    byId("gene-name").textContent = name(picked);
    byId("gene-facts").textContent = facts.join(" · ");
    drawDonors();
  }

  function pick(row) {
    picked = row;
    table.pick(row);
    GW.relabel(volcano, labels());
    describe();
    const { top, bottom } = byId("gene-name").parentElement.getBoundingClientRect();
    if (top < 0 || bottom > innerHeight) byId("gene-name").parentElement.scrollIntoView({ block: "nearest" });
  }

  function mark(set) {
    const { members, starts } = GW.unpack(data.sets);
    markedSet = byId("mark").value = set;
    marked = new Set(set === "" ? [] : members.subarray(starts[set], starts[Number(set) + 1]));
    drawVolcano();
    setTable.pick(set === "" ? null : GW.unpack(test.enrichment).set.indexOf(Number(set)));
    if (byId("filter").value === "marked") list();
  }

  function show(chosen) {
    [test, type, genes] = [chosen, data.cellTypes[chosen.type], GW.unpack(chosen.genes)];
    picked = table.picked = 0;
    list();
    if (setTable) listSets();
    drawVolcano();
    describe();
  }

  byId("filter").addEventListener("change", () => list());
  byId("mark")?.addEventListener("change", (event) => mark(event.target.value));
  return { show, pick, list };
})();
