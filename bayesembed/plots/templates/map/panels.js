const MOST_NEIGHBOURS = 8, MOST_GROUPS = 60;

// Strings become text nodes, so nothing of the user's is ever read as markup.
function element(tag, className, content = "", attributes = {}) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...[content].flat());
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  return node;
}

function button(className, content, onclick, attributes) {
  return Object.assign(element("button", className, content, { type: "button", ...attributes }), { onclick });
}

// A point's name, values and neighbours.
function describe(atlas, row, onChoice) {
  const entry = (title, content) => [element("dt", "", title), element("dd", "", content)];
  const facts = atlas.facts(row).flatMap(([title, text]) => entry(title, element("bdi", "", text)));
  const relations = atlas.relations(row).filter(([, rows]) => rows.length).flatMap(([title, rows]) => {
    const names = rows.slice(0, MOST_NEIGHBOURS).flatMap((other) => {
      return [", ", button("neighbour", element("bdi", "", atlas.name(other)), () => onChoice(atlas.thing[other]))];
    });
    const rest = rows.length - MOST_NEIGHBOURS;
    return entry(title, [...names.slice(1), rest > 0 ? ` and ${rest.toLocaleString("en")} more` : ""]);
  });
  return [element("bdi", "title", atlas.name(row)), element("dl", "", [...facts, ...relations])];
}

// The colours, each a button that picks out its group, and then the other marks.
function legend(atlas, onPick) {
  const mark = (shape, text) => element("span", "key", [element("span", `mark ${shape}`), element("bdi", "", text)]);
  const shapes = new Map(atlas.shapes.map((label, square) => [label, square ? "square" : ""]));
  if (atlas.ringName) shapes.set(atlas.ringName, "ring");
  const groups = atlas.groups.slice(0, atlas.groupTitle ? MOST_GROUPS : 0).map(([label], group) => {
    return button("group", mark(shapes.get(label) ?? "", label), () => onPick(group), { "aria-pressed": "false" });
  });
  const unlisted = atlas.groups.length - MOST_GROUPS;
  for (const [label] of atlas.groups) shapes.delete(label);
  return element("div", "legend", [
    ...(groups.length ? [element("bdi", "heading", atlas.groupTitle), ...groups] : []),
    unlisted > 0 ? `and ${unlisted.toLocaleString("en")} more` : "",
    ...[...shapes].map(([label, shape]) => mark(shape, label)),
    atlas.rx.some(Boolean) ? mark(atlas.flat ? "line" : "region", `${atlas.regionName}, of leading points in view`) : "",
    atlas.linked ? mark("line", "link") : "",
  ]);
}
