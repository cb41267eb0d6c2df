// A chart over time. Each value is drawn across the bucket that it is of, and no further.
class StepChart extends Frame {
  // The level that is shown has about so many buckets in view.
  static usualBuckets = 100;

  constructor(element, spec) {
    super(element, spec);
    this.hiddenLines = new Set();
    this.zoom.follow(this);
    if (spec.choices) {
      this.choice = selector("Worker", spec.choices.map((choice) => choice.name), (i) => this.show(spec.choices[i].series));
      this.legend.prepend(this.choice);
    }
    this.lines = spec.choices?.[0].series ?? spec.series;
    this.stacked = this.lines[0].style === "stacked";
    this.build({ ...valueAxis(spec.y), series: [{}, { paths: () => null, points: { show: false } }], draw: (u) => this.draw(u) }, this.data());
    this.show(this.lines);
  }

  // focus turns to a worker, if this chart has one at a time.
  focus({ worker }) {
    const i = this.spec.choices?.findIndex((choice) => choice.worker === worker) ?? -1;
    if (i < 0) return;
    this.choice.selectedIndex = i;
    this.show(this.spec.choices[i].series);
  }

  show(lines) {
    this.lines = lines;
    const switches = (key) => (show) => {
      this.hiddenLines[show ? "delete" : "add"](key);
      this.update();
    };
    const entries = lines.map((line) => (this.stacked ? entry(line.colour, line.name) : toggle(line.colour, line.name, switches(line))));
    if (lines[0].levels[0].peak) {
      this.hiddenLines.delete("peaks");
      entries.push(toggle(null, "peaks", switches("peaks")));
    }
    this.showEntries(entries);
    this.update();
  }

  // levelFor returns the level for a range. A sparse one is only for a range that has few buckets of any other.
  levelFor(range) {
    const { levels } = this.spec;
    if (!range) return levels[0];
    const buckets = ({ width }) => (range[1] - range[0]) / width;
    const dense = levels.filter(({ sparse }) => !sparse);
    return leastBy(buckets(dense.at(-1)) < 10 ? levels : dense, (level) => Math.abs(Math.log(buckets(level) / StepChart.usualBuckets)));
  }

  // inView returns the buckets in view, each with the values of the lines that are shown.
  inView() {
    const [from, to] = this.zoom.range ?? [0, Infinity];
    const level = this.spec.levels.indexOf(this.levelFor(this.zoom.asked));
    const { edges, counts, width } = this.spec.levels[level];
    const lines = this.lines.filter((line) => !this.hiddenLines.has(line));
    return edges.slice(1).flatMap((end, i) => {
      if (end <= from || edges[i] >= to) return [];
      const values = lines.map((line) => ({ line, value: line.levels?.[level].y[i], peak: line.levels?.[level].peak?.[i] }));
      // A last layer without values is the rest.
      if (this.stacked && values[0].value != null) values.at(-1).value = +Math.max(0, values.reduce((rest, { value }) => rest - (value ?? 0), this.spec.y.max)).toFixed(2);
      return { from: edges[i], to: end, width, count: counts?.[i], values };
    });
  }

  // data gives uPlot only the extent of what draw will draw.
  data() {
    this.buckets = this.inView();
    const drawn = this.buckets.flatMap(({ values }) => values.flatMap(({ value, peak }) => (this.hiddenLines.has("peaks") ? [value] : [value, peak])));
    const known = drawn.filter((value) => value != null && (value > 0 || !this.spec.y.log));
    const extent = known.length ? [Math.min, Math.max].map((pick) => known.reduce((a, b) => pick(a, b))) : [null, null];
    return [this.zoom.range ?? [0, this.spec.x.max], extent];
  }

  draw(u) {
    const { ctx, bbox } = u;
    const x = (at) => u.valToPos(at, "x", true);
    const y = (value) => u.valToPos(Math.max(value, u.scales.y.min), "y", true);
    ctx.save();
    ctx.beginPath();
    ctx.rect(bbox.left, bbox.top - 2, bbox.width, bbox.height + 4);
    ctx.clip();
    const columns = this.buckets.map(({ from, to, values }) => ({ left: Math.round(x(from)), right: Math.round(x(to)), values }));
    const lines = this.buckets[0]?.values.map(({ line }) => line) ?? [];
    if (this.stacked) drawLayers(ctx, columns, y);
    if (!this.hiddenLines.has("peaks")) lines.forEach((line, i) => drawPeaks(ctx, columns, i, y, lines.length <= 2 && !this.stacked));
    if (!this.stacked) lines.forEach((line, i) => drawSteps(ctx, columns, i, y, line));
    ctx.restore();
    this.drawLimit(u);
  }

  stops() {
    return [this.buckets.map(({ from, to }) => ({ left: this.plot.valToPos((from + to) / 2, "x"), top: 0 }))];
  }

  describe(u) {
    const at = u.posToVal(u.cursor.left, "x");
    const bucket = this.buckets.find(({ to }) => at < to) ?? this.buckets.at(-1);
    if (!bucket) return [];
    const { counted, x, y } = this.spec;
    const unit = { ms: " ms", "%": "%" }[y.label.match(/\((.*)\)/)?.[1]] ?? (y.label.endsWith("/s") ? "/s" : "");
    const spell = (value) => precise.format(value) + unit;
    const text = ({ line, value, peak }) => {
      if (value == null) return `${line.name}: no data`;
      if (peak > value) return `${line.name}: mean ${spell(value)}, peak ${spell(peak)}`;
      return `${line.name}: ${this.stacked ? "mean " : ""}${spell(value)}`;
    };
    const span = `${clock(bucket.from, bucket.width, x)} to ${clock(bucket.to, bucket.width, x)}${counted ? `, ${precise.format(bucket.count)} ${counted}` : ""}`;
    if (bucket.values.every(({ value }) => value == null)) return counted ? [span] : [span, "no data"];
    // A line that has a gap here is as much news as a high one.
    return [span, ...highest(bucket.values.map((value) => ({ value: value.value ?? Infinity, text: text(value) })))];
  }
}

function drawSteps(ctx, columns, index, y, line) {
  Object.assign(ctx, { strokeStyle: colourOf(line.colour), lineWidth: 1.6 * uPlot.pxRatio, lineJoin: "round" });
  ctx.setLineDash(line.style === "dashed" ? [6, 4].map((length) => length * uPlot.pxRatio) : []);
  ctx.beginPath();
  columns.forEach(({ left, right, values }, i) => {
    const { value } = values[index];
    if (value == null) return;
    ctx[columns[i - 1]?.values[index].value == null ? "moveTo" : "lineTo"](left, y(value));
    ctx.lineTo(Math.max(right, left + 1), y(value));
  });
  ctx.stroke();
  // A narrow step between two gaps would be too small to see.
  ctx.fillStyle = ctx.strokeStyle;
  const side = 4 * uPlot.pxRatio;
  columns.forEach(({ left, right, values }, i) => {
    const { value } = values[index];
    const alone = [i - 1, i + 1].every((other) => columns[other]?.values[index].value == null);
    if (value != null && alone && right - left < 2 * side) ctx.fillRect(left, Math.round(y(value) - side / 2), Math.max(right - left, side), side);
  });
}

// A peak is a thin mark above its mean. Where lines are few, the room between the two is shaded.
function drawPeaks(ctx, columns, index, y, shaded) {
  for (const { left, right, values } of columns) {
    const { line, value, peak } = values[index];
    if (!(peak > value)) continue;
    ctx.fillStyle = colourOf(line.colour);
    ctx.globalAlpha = 0.15;
    if (shaded) ctx.fillRect(left, y(peak), right - left, y(value) - y(peak));
    ctx.globalAlpha = line.style === "stacked" ? 1 : 0.55;
    ctx.fillRect(left, y(peak), right - left, uPlot.pxRatio);
  }
  ctx.globalAlpha = 1;
}

function drawLayers(ctx, columns, y) {
  for (const { left, right, values } of columns) {
    let below = 0;
    for (const { line, value } of values.filter(({ value }) => value != null)) {
      ctx.fillStyle = colourOf(line.colour);
      ctx.globalAlpha = line.levels ? 0.7 : 0.25;
      ctx.fillRect(left, y(below + value), right - left, y(below) - y(below + value));
      below += value;
    }
  }
  ctx.globalAlpha = 1;
}
