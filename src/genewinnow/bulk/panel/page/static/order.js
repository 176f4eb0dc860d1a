// The sheet to order by, and the genes for normalising.
"use strict";
(() => {
  const { data, format, byId, numberColumn } = GW;
  const level = (value) => numberColumn("Counts per million", value);

  if (byId("order-table")) {
    const sheet = GW.columns(data.order);
    new GW.Table("order-table", { noun: "genes" }).show([
      { title: "Gene", value: sheet.symbol },
      { title: "Cell type", value: sheet.cell_type },
      level(sheet.cpm),
      numberColumn("Fold over the next type", sheet.fold),
      { title: "Backup", value: sheet.backup_symbol },
      { title: "Second backup", value: sheet.second_backup_symbol },
    ], GW.range(data.order.length));
  }

  if (byId("stable-table")) {
    const stable = GW.columns(data.stable);
    new GW.Table("stable-table", { noun: "genes", pageSize: 12 }).show([
      { title: "Gene", value: stable.symbol },
      { title: "Level", value: stable.level },
      level(stable.cpm),
      numberColumn("Highest type over lowest", stable.fold),
      numberColumn("Variation between donors", stable.donor_cv, { text: format.percent }),
    ], GW.range(data.stable.length));
  }
})();
