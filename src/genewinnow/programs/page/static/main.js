// Choosing a program, and its genes, stability and scores.
"use strict";
(() => {
  const { data, byId, palette, series } = GW;
  if (!data.programs.length) return void (document.body.dataset.drawn = "none");
  let program;
  let groups = data.labels.find(({ levels }) => levels);
  const table = new GW.Table("gene-table", { pageSize: 14, noun: "genes", onPick: pickGene });

  function pickGene(row) {
    const at = data.geneNames.indexOf(program.genes[row]);
    table.pick(row);
    byId("colour").value = at < 0 ? "" : `genes:${at}`;
    paint();
  }

  function paint() {
    const [kind, at] = byId("colour").value.split(":");
    const layer = kind ? data[kind][at] : program;
    GW.paintMap(data.maps[byId("basis").value], layer);
    if (layer.levels) groups = layer;
    drawGroups();
  }

  function listGenes() {
    const numbers = GW.unpack(program.numbers);
    const number = (title, name, more) => numbers[name] && { title, value: (row) => numbers[name][row], numeric: true, descending: true, ...more };
    const columns = [
      { title: "Gene", value: (row) => program.genes[row] },
      number("Weight", "weight", { style: (row) => (numbers.weight[row] > 0 ? "up" : "down") }),
      numbers.padj && GW.pvalueColumn("Adjusted p", (row) => numbers.padj[row]),
      number("Frequency", "frequency", { text: (value) => value.toFixed(2) }),
      number("In score", "score_weight", { hint: "The gene's weight in the score", minor: true }),
      number("Share", "share", { hint: "Of the dimension's variance", minor: true }),
    ];
    const keeps = { all: () => true, score: (row) => numbers.score_weight[row], down: (row) => numbers.weight[row] < 0 };
    table.show(columns.filter(Boolean), GW.range(program.genes.length).filter(keeps[byId("filter")?.value ?? "all"]));
  }

  function drawStability() {
    const { weight, frequency, score_weight: inScore } = GW.unpack(program.numbers);
    byId("stability-card").hidden = !frequency;
    if (!frequency) return;
    const points = program.genes.map((name, row) => ({ x: weight[row], y: frequency[row], name, row }));
    GW.plot("stability", {
      series: [
        series.dots("Computes the score", points.filter(({ row }) => inScore?.[row]), palette.up, 3),
        series.dots(inScore ? "Follows the program" : "", points.filter(({ row }) => !inScore?.[row]), palette.down, 3),
      ],
      x: { title: "Weight" },
      y: { title: "Frequency", min: 0, max: 1.05 },
      onPick: ({ row }) => pickGene(row),
    });
  }

  const byLevel = (levels) => ({
    title: "", min: -0.5, max: levels.length - 0.5, ticks: levels.map((name, at) => [at, name.slice(0, 16)]),
  });

  function drawGroups() {
    byId("groups-card").hidden = !groups;
    if (!groups) return;
    const [scores, codes] = [program, groups].map(({ values }) => GW.unpack(values).level);
    const quartiles = groups.levels.map((name, y) => {
      const own = scores.filter((_, cell) => codes[cell] === y).sort();
      const at = (share) => program.low + (own[Math.floor(share * own.length)] / 255) * (program.high - program.low);
      return [{ x: at(0.25), y }, { x: at(0.5), y, name, note: `${own.length} cells` }, { x: at(0.75), y }];
    });
    const lines = quartiles.map(([low, , high]) => series.line([low, high], palette.down));
    const medians = series.dots("", quartiles.map((own) => own[1]), palette.ink, 3);
    GW.plot("groups", { series: [medians, ...lines], x: { title: "Score" }, y: byLevel(groups.levels) });
  }

  function drawDonors(number) {
    const { names, condition, levels, means } = data.donors;
    const points = names.map((name, row) => ({ x: condition[row], y: means[number][row], name }));
    const lines = [...new Set(names)].map((own) => series.line(points.filter(({ name }) => name === own).map(({ x, y }) => ({ x, y })), palette.quiet));
    GW.plot("donors", { series: [series.dots("", points, palette.down, 4), ...lines], x: byLevel(levels), y: { title: "Mean score" } });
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
    drawStability();
    if (data.donors) drawDonors(number);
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
