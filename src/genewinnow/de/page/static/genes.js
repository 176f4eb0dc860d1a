// The volcano, the gene table and the donor plot, which share one chosen gene and one marked set.
// A row is a gene's rank in the test: the calls come first, and the untested genes last.
"use strict";
GW.genes = (() => {
  const { data, format, byId } = GW;
  const geneNames = GW.unpack(data.genes);
  const geneIds = data.geneIds && GW.unpack(data.geneIds);
  let test, type, genes;
  let picked = 0;
  let markedSet = "";
  let marked = new Set();
  // Once the reader chooses a gene, it stays whatever the test. Until then, each test shows its first.
  const linkNames = geneIds ?? geneNames;
  let chosen = linkNames.indexOf(GW.link.keep("gene", () => linkNames[chosen] ?? ""));

  const table = new GW.Table("gene-table", { noun: "genes", onPick: pick });

  const name = (row) => geneNames[genes.gene[row]];
  const isCalled = (row) => row < test.nCalled;
  const isTested = (row) => row < test.nTested;
  const culprit = (row) => genes.donor[row] ?? "";
  const source = (row) => genes.ambient[row] ?? "";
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
    if (!isTested(row)) return `not tested: ${genes.reason[row - test.nTested]}`;
    if (!isCalled(row)) return "";
    const doubts = [culprit(row) && `rests on ${culprit(row)}`, source(row) && `ambient RNA from ${source(row)}?`];
    return ["called", ...doubts.filter(Boolean)].join("; ");
  }

  function columns() {
    const side = (row) => (FILTERS.up(row) ? "up" : FILTERS.down(row) ? "down" : "");
    const effects = [
      { title: "log2 FC", hint: data.foldChange, value: change, numeric: true, descending: true, style: side },
      GW.intervalColumn((row) => genes.low[row], (row) => genes.high[row]),
    ];
    const together = [
      GW.pvalueColumn("With lent evidence", (row) => genes.shared[row], "padj_shared: the adjusted p with evidence from the other cell types"),
      GW.pvalueColumn("Over all types", (row) => genes.padjAll[row], "padj_all: adjusted over all cell types"),
    ];
    return [
      { title: "Gene", value: name },
      ...(geneIds ? [GW.idColumn((row) => geneIds[genes.gene[row]])] : []),
      { title: "Mean count", hint: data.hasCells ? "Per cell" : "Per sample",
        value: (row) => genes.mean[row], numeric: true, descending: true },
      ...(test.joint ? [] : effects),
      GW.pvalueColumn("p-value", (row) => genes.p[row]),
      GW.pvalueColumn("Adjusted p", (row) => genes.padj[row], "The false discovery rate at which the gene is called, within this comparison"),
      ...(genes.padjAll ? together : []),
      { title: "Verdict", value: remark, style: (row) => (culprit(row) || source(row) ? "warn" : "muted") },
    ];
  }

  function list(filter = byId("filter").value) {
    byId("filter").value = filter;
    table.show(columns(), GW.range(genes.gene.length).filter(FILTERS[filter]));
  }

  function drawVolcano() {
    const members = GW.range(test.nTested).filter(FILTERS.marked);
    GW.draw("volcano", test.volcano, {
      swap: {
        genes: { names: name, notes: (row) => `adjusted p ${format.pvalue(genes.padj[row])}` },
        marked: { rows: members, label: `${data.setNames[markedSet]} (${format.count(members.length)})` },
        picked: { rows: isTested(picked) ? [picked] : [], names: name },
        leading: { names: (row) => (row === picked ? "" : name(row)) },
      },
      onPick: pick,
    });
  }

  function drawDonors() {
    const { unit, visit, per_million: perMillion, n_cells: nCells } = GW.unpack(type.donors);
    const counts = GW.unpack(type.counts);
    const at = counts.gene.indexOf(genes.gene[picked]);
    if (at < 0) {
      const omitted = `To keep this file small, it has the donors of the leading ${format.count(type.nLeading)} genes only. ` +
        "In Python, genewinnow.plot.gene draws any gene.";
      byId("gene-note").textContent = isTested(picked) ? omitted : "";
      return GW.draw("gene-donors", null);
    }
    const rows = GW.range(unit.length);
    const count = (row) => counts.values[at * rows.length + row];
    const y = rows.map((row) => count(row) * perMillion[row]);
    const visits = [];
    for (const row of rows) (visits[visit[row]] ??= []).push(y[row]);
    const means = visits.map((values) => values.reduce((sum, value) => sum + value) / values.length);
    const path = GW.unpack(type.path);
    const cells = (row) => (data.hasCells ? ` in ${format.count(nCells[row])} cells` : "");
    const { linear, log, wideRange } = GW.unpack(data.counts);
    const [lowest, highest] = [Math.min, Math.max].map((end) => y.reduce((a, b) => end(a, b)));
    GW.draw("gene-donors", type.gene, {
      title: `${name(picked)}, ${test.title}\n${byId("gene-facts").textContent}`,
      y: highest > wideRange * (lowest + type.oneCount) ? log : linear,
      swap: {
        donors: { y, notes: (row) => `${format.count(count(row))} counts${cells(row)}` },
        pairs: { y: Array.from(path, (row) => (row < 0 ? NaN : means[visit[row]])) },
        decisive: { y, rows: rows.filter((row) => unit[row] === culprit(picked)) },
      },
    });
    byId("gene-note").textContent = `Not adjusted for covariates.${path.length ? " Lines join each donor's conditions." : ""}`;
  }

  function describe() {
    const facts = [remark(picked) || "not called"];
    if (isTested(picked)) facts.unshift(`adjusted p ${format.pvalue(genes.padj[picked])}`);
    if (isTested(picked) && !test.joint) facts.unshift(`log2 FC ${format.number(change(picked))} (${interval(picked)})`);
    byId("gene-name").textContent = name(picked);
    byId("gene-facts").textContent = facts.join(" · ");
    drawDonors();
    GW.together?.pick(genes.gene[picked]);
  }

  function choose(row) {
    [picked, chosen] = [row, genes.gene[row]];
    table.pick(row);
    drawVolcano();
    describe();
  }

  function pick(row) {
    choose(row);
    // The keyboard's focus stays in view, so only the pointer is taken to the plots.
    if (!document.activeElement.matches(":focus-visible")) byId("gene-name").parentElement.scrollIntoView({ block: "nearest" });
  }

  function gather(set) {
    const { members, starts } = GW.unpack(data.sets);
    markedSet = byId("mark").value = set;
    marked = new Set(set === "" ? [] : members.subarray(starts[set], starts[Number(set) + 1]));
  }

  function mark(set) {
    gather(set);
    drawVolcano();
    GW.pathways.pick(set);
    if (byId("filter").value === "marked") list();
  }

  function show(next) {
    [test, type, genes] = [next, data.cellTypes[next.type], GW.unpack(next.genes)];
    picked = table.picked = Math.max(genes.gene.indexOf(chosen), 0);
    list();
    table.pick(picked);
    GW.pathways?.show(test, markedSet);
    drawVolcano();
    describe();
  }

  GW.link.menu("filter", list);
  if (GW.link.menu("mark", mark)) gather(byId("mark").value);
  return { show, choose, list, mark, pickGene: (gene) => choose(genes.gene.indexOf(gene)) };
})();
