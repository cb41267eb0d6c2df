// A chart with a lane for each session, on the time axis of the others.
class SessionsChart extends Frame {
  static maxLanes = 32;
  static laneHeight = 14;

  constructor(element, spec) {
    super(element, spec);
    const { lanes, workers, causes } = spec.sessions;
    const parse = ([start, ttft, length, worker, cause, number, input, cached, output]) => ({ start, ttft, end: start + length, worker, cause, number, input, cached, output });
    this.lanes = lanes.map((lane) => ({ ...lane, turns: lane.turns.map(parse) }));
    this.colourings = [{ key: "worker", swatches: workers }, { key: "cause", swatches: causes }];
    // With one worker, its colour says nothing.
    if (workers.length <= 2) this.colourings.reverse();
    this.legend.prepend(selector("Colour of the turns", this.colourings.map(({ key }) => "By " + key), (i) => this.colourBy(i)));
    [this.colouring] = this.colourings;
    this.height = 70 + SessionsChart.laneHeight * Math.min(Math.max(lanes.length, 4), SessionsChart.maxLanes);
    this.build({
      y: { range: [0, 1] },
      yAxis: { size: element.clientWidth > 600 ? 150 : 70, values: () => [], grid: { show: false }, ticks: { show: false } },
      series: [{}, { show: false }],
      draw: (u) => this.draw(u),
    }, this.data());
    this.colourBy(0);
  }

  data() {
    this.pick();
    return [[0, this.spec.x.max], [null, null]];
  }

  colourBy(index) {
    this.colouring = this.colourings[index];
    const { key, swatches } = this.colouring;
    const used = new Set(this.lanes.flatMap((lane) => lane.turns.map((turn) => turn[key])));
    const entries = swatches.filter((_, i) => used.has(i)).sort((a, b) => a.colour - b.colour).slice(0, 64);
    this.entries.replaceChildren(...entries.map(({ name, colour }) => entry(colour, name)));
    this.update();
  }

  focus({ tree }) {
    this.tree = tree;
  }

  // pick chooses among the lanes in view: the tree in focus, then those with a slow turn, then an even sample.
  pick() {
    const [from, to] = this.zoom.range ?? [0, Infinity];
    const inView = this.lanes.filter(({ turns }) => turns[0].start <= to && turns.at(-1).end >= from);
    const active = (lane, test) => lane.turns.some((turn) => turn.start <= to && turn.end >= from && test(turn));
    const trees = [...Map.groupBy(inView, (lane) => lane.tree).values()];
    // In steps of the golden ratio, any number of the first are spread over the whole time.
    const spread = (some) => some.map((tree, i) => [(i * 0.618034) % 1, tree]).sort(([a], [b]) => a - b).map(([, tree]) => tree);
    const { maxLanes } = SessionsChart;
    const order = new Set([
      ...trees.filter(([lane]) => lane.tree === this.tree),
      ...spread(trees.filter((tree) => tree.some((lane) => active(lane, (turn) => turn.cause)))).slice(0, maxLanes / 2),
      ...spread(trees.filter((tree) => tree.some((lane) => active(lane, () => true)))),
      ...trees,
    ]);
    // One tree with many subagents must leave room for others.
    const share = (tree) => tree.slice(0, Math.max(maxLanes / 4, maxLanes / trees.length, tree[0].tree === this.tree ? maxLanes : 0));
    const chosen = new Set([...order].flatMap(share).slice(0, maxLanes));
    this.shown = inView.filter((lane) => chosen.has(lane));
    this.hidden = inView.length - this.shown.length;
  }

  rows() {
    return Math.min(Math.max(this.lanes.length, 4), SessionsChart.maxLanes);
  }

  draw(u) {
    const { ctx, bbox } = u;
    const [pixel, pitch] = [uPlot.pxRatio, bbox.height / this.rows()];
    const x = (at) => Math.min(Math.max(u.valToPos(at, "x", true), bbox.left), bbox.left + bbox.width);
    const fill = (colour, from, to, top, height) => {
      ctx.fillStyle = colour;
      ctx.fillRect(from, top, to - from, height);
    };
    ctx.save();
    Object.assign(ctx, { font: canvasFont(), textAlign: "right", textBaseline: "middle" });
    this.shown.forEach((lane, row) => {
      const top = bbox.top + row * pitch;
      if (lane.tree === this.tree) fill("#2f78d630", 0, bbox.left + bbox.width, top, pitch);
      ctx.fillStyle = labelColour;
      // A session's id ends in what tells it from the others.
      ctx.fillText((lane.subagent ? "↳ " + lane.name.split("-").at(-1) : lane.name).slice(-Math.floor((bbox.left / pixel - 6) / 7)), bbox.left - 6 * pixel, top + pitch / 2);
      // Where the page lacks a turn, the session was not thinking.
      lane.turns.forEach((turn, i) => turn.number === lane.turns[i - 1]?.number + 1 && fill(labelColour, x(lane.turns[i - 1].end), x(turn.start), top + pitch / 2, pixel));
      for (const turn of this.turnsInView(lane)) {
        const colour = colourOf(this.colouring.swatches[turn[this.colouring.key]].colour);
        const least = x(turn.start) + (turn.start >= u.scales.x.min ? 2 * pixel : 0);
        fill(pale(colour, 45), x(turn.start), x(turn.end), top + 2 * pixel, pitch - 3 * pixel);
        fill(colour, x(turn.start), Math.max(x(turn.ttft == null ? turn.end : turn.start + turn.ttft), least), top + 2 * pixel, pitch - 3 * pixel);
      }
    });
    ctx.fillStyle = labelColour;
    if (this.hidden) ctx.fillText(`${this.hidden} more`, bbox.left - 6 * pixel, bbox.top + bbox.height + 14 * pixel);
    ctx.restore();
  }

  turnsInView(lane) {
    const [from, to] = this.zoom.range ?? [0, Infinity];
    return lane.turns.filter(({ start, end }) => start <= to && end >= from);
  }

  stops() {
    const u = this.plot;
    const middle = ({ start, end }) => (Math.max(start, u.scales.x.min) + Math.min(end, u.scales.x.max)) / 2;
    const top = (row) => ((row + 0.5) / this.rows()) * u.over.clientHeight;
    return this.shown.map((lane, row) => this.turnsInView(lane).map((turn) => ({ left: u.valToPos(middle(turn), "x"), top: top(row) })));
  }

  describe(u) {
    // The cursor of another chart is on no lane.
    if (!u.over.matches(":hover") && document.activeElement !== this.holder) return [];
    const lane = this.shown[Math.floor((u.cursor.top / u.over.clientHeight) * this.rows())];
    const away = ({ start, end }) => Math.max(u.valToPos(start, "x") - u.cursor.left, u.cursor.left - u.valToPos(end, "x"));
    const turn = lane && leastBy(this.turnsInView(lane), away);
    if (!turn || away(turn) > 3) return [];
    const { workers, causes } = this.spec.sessions;
    const tokens = (count, what) => (count == null ? "" : `, ${precise.format(count)} ${what}`);
    return [
      `${lane.name}, turn ${turn.number}, sent at ${clock(turn.start, 0.01, this.spec.x)}`,
      `${precise.format(turn.input)} tokens in${tokens(turn.cached, "cached")}${tokens(turn.output, "out")}`,
      turn.ttft != null && `TTFT ${precise.format(1000 * turn.ttft)} ms`,
      turn.worker && `on ${workers[turn.worker].name}`,
      turn.cause && causes[turn.cause].name,
    ].filter(Boolean);
  }
}
