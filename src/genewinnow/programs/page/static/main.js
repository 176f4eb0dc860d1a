// Choosing a program, and its genes, stability and scores.
"use strict";
(() => {
  const { data, byId } = GW;
  if (!data.programs.length) return void (document.body.dataset.drawn = "none");
  let program;
  let groups = data.labels.find(({ boxes }) => boxes);
  const table = new GW.Table("gene-table", { pageSize: 14, noun: "genes", onPick: pickGene });

  function pickGene(row) {
    const { layer, symbol } = GW.unpack(program.genes);
    const at = layer[row];
    table.pick(row);
    byId("colour").value = at < 0 ? "" : `genes:${at}`;
    paint();
    if (at < 0) byId("map-note").textContent = `The page holds only the leading genes' expression, and not that of ${symbol[row]}. The map shows the program's score.`;
  }

  function paint() {
    const [kind, at] = byId("colour").value.split(":");
    byId("map-note").textContent = "";
    const layer = kind ? data[kind][at] : program;
    const map = (layer.maps ?? data.maps)[byId("basis").value];
    GW.draw("map", map, { swap: { cells: GW.unpack(layer.cells) } });
    if (layer.boxes) groups = layer;
    byId("groups-card").hidden = !groups;
    GW.draw("groups", groups?.boxes[byId("program").value]);
  }

  function listGenes() {
    const numbers = GW.unpack(program.genes);
    const number = (title, name, more) => numbers[name] && { title, value: (row) => numbers[name][row], numeric: true, descending: true, ...more };
    const columns = [
      { title: "Gene", value: (row) => numbers.symbol[row] },
      numbers.gene.some((name, row) => name !== numbers.symbol[row]) && { title: "Name in the input", value: (row) => numbers.gene[row], minor: true },
      number("Weight", "weight", { style: (row) => (numbers.weight[row] > 0 ? "up" : "down") }),
      numbers.padj && GW.pvalueColumn("Adjusted p", (row) => numbers.padj[row]),
      number("Frequency", "frequency", { text: (value) => (Number.isNaN(value) ? "–" : value.toFixed(2)) }),
      number("In score", "score_weight", { hint: "The gene's weight in the score", minor: true }),
      number("Share", "share", { hint: "Of the dimension's variance", minor: true }),
    ];
    const keeps = { all: (row) => !Number.isNaN(numbers.weight[row]), score: (row) => numbers.score_weight[row], down: (row) => numbers.weight[row] < 0 };
    table.show(columns.filter(Boolean), GW.range(numbers.gene.length).filter(keeps[byId("filter")?.value ?? "all"]));
  }

  function open(number) {
    program = data.programs[number];
    byId("program").value = number;
    byId("program-name").textContent = program.name;
    byId("colour").value = "";
    table.picked = null;
    GW.showOnly("program", number);
    document.querySelectorAll("[data-row]").forEach((row, at) => row.setAttribute("aria-current", at === number));
    paint();
    listGenes();
    byId("stability-card").hidden = !program.stability;
    GW.draw("stability", program.stability, { onPick: pickGene });
    for (const id of ["donors", "differences"]) if (data[id]) GW.draw(id, data[id][number]);
    document.body.dataset.drawn = number;
  }

  byId("program").addEventListener("change", (event) => open(Number(event.target.value)));
  for (const id of ["basis", "colour"]) byId(id).addEventListener("change", paint);
  byId("filter")?.addEventListener("change", listGenes);
  document.querySelectorAll("[data-row]").forEach((row, at) => row.addEventListener("click", () => {
    open(at);
    byId("explore").scrollIntoView();
  }));
  open(0);
})();
