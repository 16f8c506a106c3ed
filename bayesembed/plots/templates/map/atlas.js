// The table of points, as `point_map.py` writes it. Its rows are in order of importance.
// A thing has a row in each frame that shows it.
class Atlas {
  constructor(data) {
    Object.assign(this, data);
    const rows = this.x.map((_, row) => row);
    this.thing ??= rows;
    for (const column of ["frame", "group", "square", "ringed", "rx", "ry", "corr"]) {
      this[column] ??= new Uint8Array(rows.length);
    }
    this.rowsByFrame = this.frames.map(() => []);
    this.rowsByThing = this.names.map(() => []);
    this.incoming = rows.map(() => []);
    for (const row of rows) {
      this.rowsByFrame[this.frame[row]].push(row);
      this.rowsByThing[this.thing[row]].push(row);
      if (this.linked) for (const other of this.neighbours[row]) this.incoming[other].push(row);
    }
  }

  name(row) {
    return this.names[this.thing[row]];
  }

  rowOf(thing, frame) {
    return this.rowsByThing[thing]?.find((row) => this.frame[row] === frame);
  }

  // The row's neighbours, under headings.
  relations(row) {
    const own = this.neighbours[row], incoming = this.incoming[row];
    if (!this.linked) return [["nearest", own]];
    if (this.directed) return [["sends to", own], ["receives from", incoming]];
    return [["linked to", [...incoming, ...own].sort((a, b) => a - b)]];
  }

  // The same thing in every frame, in order of time.
  trail(row) {
    return this.timed ? [...this.rowsByThing[this.thing[row]]].sort((a, b) => this.frame[a] - this.frame[b]) : [];
  }

  // Pairs of a heading and a text.
  facts(row) {
    const write = (...values) => values.map((value) => Number((value * this.unit).toPrecision(3)));
    const axes = this.flat ? 1 : 2, facts = this.values.map(([title, cells]) => [title, cells[row]]);
    if (this.groupTitle) facts.unshift([this.groupTitle, this.groups[this.group[row]][0]]);
    if (this.placed) facts.push(["position", write(this.x[row], this.y[row]).slice(0, axes).join(", ")]);
    if (this.rx[row]) {
      facts.push([this.regionName, "±" + write(this.rx[row], this.ry[row]).slice(0, axes).join(", ±")]);
    }
    return facts.filter(([, text]) => text);
  }
}
