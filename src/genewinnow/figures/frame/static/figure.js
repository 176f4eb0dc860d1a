// A chart as a file: on white, at a size that does not depend on the window, with its title and its key.
"use strict";
GW.saveFigure = (() => {
  const { format, axes: { widthOf, wrap } } = GW;
  const look = GW.marks.look(false, "Helvetica, Arial, sans-serif");
  const [TITLE_FONT, KEY_FONT] = [`bold 14px ${look.family}`, `12px ${look.family}`];
  const [MARGIN, LINE, SIGN, RAMP] = [14, 18, 22, 120];
  const MOST_PIXELS = 16e6; // Safari's limit for a canvas

  /** The key's entries, each with its place on lines of this width. */
  function layOut(marks, width) {
    let [x, line] = [0, 0];
    return GW.marks.keyed(marks).map((mark) => {
      const { ramp } = mark;
      const texts = ramp ? [`${ramp.title}: ${format.number(ramp.low)} `, ` ${format.number(ramp.high)}`] : ["", format.short(mark.label, 80)];
      const [before, after] = texts.map((text) => widthOf(text, KEY_FONT));
      const length = before + (ramp ? RAMP : SIGN) + after;
      if (x && x + length > width) [x, line] = [0, line + 1];
      const entry = { mark, texts, line, left: x, sign: x + before, right: x + length - after };
      x += length + 16;
      return entry;
    });
  }

  function paintSign(ctx, mark, x, y) {
    if (mark.ramp) {
      for (let step = 0; step < RAMP; step += 2) {
        ctx.fillStyle = mark.shade(mark.ramp.low + (step / (RAMP - 2)) * (mark.ramp.high - mark.ramp.low)).colour;
        ctx.fillRect(Math.round(x) + step, y - 5, 2, 10);
      }
      return;
    }
    const boxes = { Points: [x + 10, x + 10, y, y], Bars: [x + 5, x + 15, y + 5, y - 5] };
    const dash = mark.kind === "Guide" ? [5, 4] : [];
    const sign = { ...mark, kind: mark.kind in boxes ? mark.kind : "Intervals", rows: [mark.rows[0]], radius: 3, dash };
    GW.marks.paint({ ctx, look, ratio: 1, marks: [sign], pixels: () => boxes[mark.kind] ?? [x, x + 17, y, y] });
  }

  function paintCaptions(ctx, titles, key, top) {
    ctx.save();
    Object.assign(ctx, { font: TITLE_FONT, fillStyle: look.ink, textAlign: "left", textBaseline: "middle" });
    titles.forEach((title, line) => ctx.fillText(title, MARGIN, MARGIN + (line + 0.5) * LINE));
    for (const { mark, texts, line, left, sign, right } of key) {
      const y = top + (line + 0.5) * LINE;
      paintSign(ctx, mark, MARGIN + sign, y);
      Object.assign(ctx, { font: KEY_FONT, fillStyle: look.ink });
      if (texts[0]) ctx.fillText(texts[0].trim(), MARGIN + left, y);
      ctx.fillText(texts[1].trim(), MARGIN + right + (mark.ramp ? 4 : 0), y);
    }
    ctx.restore();
  }

  /** `ending` is "svg" or "png". */
  return (drawing, title, ending) => {
    const figure = GW.charts.figureOf(drawing, look);
    const width = Math.min(Math.max(680, 200 + 13 * ((figure.x.ticks ?? figure.x.names)?.length ?? 0)), 3000);
    const titles = title.split("\n").flatMap((line) => wrap(format.short(line, 200), width - 2 * MARGIN, TITLE_FONT));
    const key = layOut(figure.marks, width - 2 * MARGIN);
    const below = LINE * ((key.at(-1)?.line ?? -1) + 1) + MARGIN;
    const padding = { left: MARGIN, right: MARGIN, top: MARGIN + LINE * titles.length + 8, bottom: below + 4 };
    const height = Math.max(GW.axes.leastHeight(figure, width, look), figure.y.names ? 240 : 400) + padding.top + padding.bottom;
    const canvas = ending === "svg" ? new GW.SvgCanvas(width, height) : GW.element("canvas", { width, height });
    const ratio = ending === "svg" ? 1 : Math.min(3, Math.sqrt(MOST_PIXELS / (width * height)));
    const captions = {
      id: "captions",
      beforeDraw: ({ ctx }) => Object.assign(ctx, { fillStyle: look.paper }).fillRect(0, 0, width, height),
      afterDraw: ({ ctx }) => paintCaptions(ctx, titles, key, height - below),
    };
    const { chart } = GW.charts.build(canvas, figure, look, { ratio, padding, plugins: [captions] });
    canvas.toBlob((blob) => GW.download(blob, title, ending));
    chart.destroy();
  };
})();
