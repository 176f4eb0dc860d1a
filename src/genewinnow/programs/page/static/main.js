// Choosing a program, and its genes, stability and scores.
"use strict";
(() => {
  const { data, byId } = GW;
  if (!data.programs.length) return void (document.body.dataset.drawn = "none");
  let program;
  let groups = data.labels.find(({ boxes }) => boxes);
  const table = new GW.Table("gene-table", { pageSize: 14, noun: "genes", onPick: pickGene });

  function pickGene(row) {
    const at = GW.unpack(program.genes).layer[row];
    table.pick(row);
    byId("colour").value = at < 0 ? "" : `genes:${at}`;
    paint();
  }

  function paint() {
    const [kind, at] = byId("colour").value.split(":");
    const { layer: layers, symbol } = GW.unpack(program.genes);
    const lack = `The page holds only the leading genes' expression, and not that of ${symbol[table.picked]}. ` +
      "The map shows the program's score.";
    byId("map-note").textContent = !kind && layers[table.picked] < 0 ? lack : "";
    const layer = kind ? data[kind][at] : program;
    const map = (layer.maps ?? data.maps)[byId("basis").value];
    const title = kind ? byId("colour").selectedOptions[0].text : program.name;
    GW.draw("map", map, { swap: { cells: GW.unpack(layer.cells) }, title });
    if (layer.boxes) groups = layer;
    byId("groups-card").hidden = !groups;
    GW.draw("groups", groups?.boxes[byId("program").value]);
  }

  function listGenes() {
    const numbers = GW.unpack(program.genes);
    const number = (title, name, more) => numbers[name] && { title, value: (row) => numbers[name][row], numeric: true, descending: true, ...more };
    const columns = [
      { title: "Gene", value: (row) => numbers.symbol[row] },
      numbers.gene.some((name, row) => name !== numbers.symbol[row]) && GW.idColumn((row) => numbers.gene[row]),
      number("Weight", "weight", { style: (row) => (numbers.weight[row] > 0 ? "up" : "down") }),
      numbers.padj && GW.pvalueColumn("Adjusted p", (row) => numbers.padj[row]),
      number("Frequency", "frequency", { text: (value) => (Number.isNaN(value) ? "–" : value.toFixed(2)) }),
      number("In score", "score_weight", { hint: "The gene's weight in the score" }),
      number("Share", "share", { hint: "Of the dimension's variance" }),
    ];
    const keeps = { all: (row) => !Number.isNaN(numbers.weight[row]), score: (row) => numbers.score_weight[row], down: (row) => numbers.weight[row] < 0 };
    table.show(columns.filter(Boolean), GW.range(numbers.gene.length).filter(keeps[byId("filter")?.value ?? "all"]));
  }

  function open(number, colour = "") {
    program = data.programs[number];
    byId("program").value = number;
    byId("program-name").textContent = program.name;
    byId("colour").value = colour;
    table.picked = null;
    GW.showOnly("program", number);
    document.querySelectorAll("[data-row]").forEach((row, at) => row.setAttribute("aria-current", at === number));
    paint();
    listGenes();
    byId("stability-card").hidden = !program.stability;
    GW.draw("stability", program.stability, { onPick: pickGene, title: `${program.name}\nStability of its genes` });
    for (const id of ["donors", "differences"]) if (data[id]) GW.draw(id, data[id][number], { title: `${program.name}\n${GW.headingOf(byId(id))}` });
    document.body.dataset.drawn = number;
  }

  document.querySelectorAll("[data-row]").forEach((row, at) => row.addEventListener("click", () => {
    open(at);
    GW.link.goTo("explore");
  }));
  GW.link.menu("program", (number) => open(Number(number)));
  for (const id of ["basis", "colour"]) GW.link.menu(id, paint);
  GW.link.menu("filter", listGenes);
  const linked = GW.link.keep("gene", () => GW.unpack(program.genes).gene[table.picked] ?? "");
  open(Number(byId("program").value), byId("colour").value);
  const row = GW.unpack(program.genes).gene.indexOf(linked);
  if (row >= 0) {
    table.pick(row);
    paint();
  }
})();
