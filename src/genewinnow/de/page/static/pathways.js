// The table of gene sets, their effects, and the chosen set's donors. A row is a set's rank in the test.
"use strict";
GW.pathways = GW.byId("set-table") && (() => {
  const { data, format, byId } = GW;
  let test, shown, sets;

  const table = new GW.Table("set-table", {
    noun: "gene sets",
    pageSize: 8,
    onPick: (row) => GW.genes.mark(String(sets.set[row])),
  });
  const name = (row) => data.setNames[sets.set[row]];

  function columns() {
    const count = (title, values) => ({ title, value: (row) => values[row], text: format.count, numeric: true, descending: true });
    const effect = {
      title: "Effect",
      hint: "The mean log2 fold change of its genes, less that of like genes",
      value: (row) => sets.effect[row],
      numeric: true,
      descending: true,
    };
    const ofEffect = GW.pvalueColumn("Adjusted p of effect", (row) => sets.directionPadj[row], "For a shift in one direction alone");
    return [
      { title: "Gene set", value: name },
      count("Tested", sets.tested),
      count("Called", sets.called),
      { title: "Expected", hint: "Calls in a random set of this size", value: (row) => sets.expected[row], numeric: true },
      ...(test.joint ? [] : [effect]),
      GW.pvalueColumn("p-value", (row) => sets.p[row], "A dash means too few tested genes in or outside the set"),
      GW.pvalueColumn("Adjusted p", (row) => sets.padj[row]),
      ...(test.joint ? [] : [ofEffect]),
    ];
  }

  function describe(row) {
    const isTested = !Number.isNaN(sets.padj[row]);
    const facts = [isTested ? `adjusted p ${format.pvalue(sets.padj[row])}` : "not tested: enrichment.tsv says why"];
    if (Number.isFinite(sets.effect[row])) {
      facts.unshift(`effect ${format.number(sets.effect[row])} (${format.number(sets.low[row])} to ${format.number(sets.high[row])})`);
    }
    if (sets.leading[row]) facts.push(`led by ${sets.leading[row]}`);
    byId("set-name").textContent = name(row);
    byId("set-facts").textContent = facts.join(" · ");
    const chart = shown.donors[row] ?? null;
    const omitted = `To keep this file small, it has the donors and genes of the leading ${shown.donors.length} sets only. ` +
      "In Python, genewinnow.plot.pathway draws any set.";
    byId("set-note").textContent = chart ? "Not adjusted for covariates." : isTested ? omitted : "";
    GW.draw("set-donors", chart);
  }

  // `set` is a position among the set names, as text, or "" for none.
  function pick(set) {
    const row = set === "" ? null : sets.set.indexOf(Number(set));
    table.pick(row);
    describe(row ?? 0);
  }

  function show(chosen, set) {
    [test, shown, sets] = [chosen, chosen.pathways, GW.unpack(chosen.pathways.sets)];
    table.show(columns(), GW.range(sets.set.length));
    GW.draw("set-effects", shown.effects);
    pick(set);
  }

  return { show, pick };
})();
