const MOST_LISTED = 8;
const PLAIN = { ß: "ss", æ: "ae", œ: "oe", ø: "o", ł: "l", đ: "d", ð: "d", ı: "i", ς: "σ" };

// Without case or accents.
function fold(text) {
  return text.normalize("NFKD").toLowerCase().replace(/\p{M}/gu, "").replace(/./g, (letter) => PLAIN[letter] ?? letter);
}

// A box that lists the things whose name, or else one of whose texts, holds what is typed.
class Search {
  constructor(atlas, { onMatch, onChoice }) {
    Object.assign(this, { atlas, onMatch, onChoice, matches: [], active: 0 });
    this.input = element("input", "", "", {
      type: "search", role: "combobox", placeholder: "Search", dir: "auto", autocomplete: "off", spellcheck: "false",
      "aria-label": "Search the map", "aria-controls": "matches", "aria-expanded": "false",
    });
    this.list = element("div", "", "", { id: "matches", role: "listbox" });
    this.count = element("div", "count", "", { role: "status" });
    this.menu = element("div", "menu", [this.list, this.count], { hidden: "" });
    this.node = element("div", "search", [this.input, this.menu]);
    this.input.oninput = () => this.look();
    this.input.onblur = () => this.open(false);
    this.input.onkeydown = (event) => this.press(event);
    this.menu.onmousedown = (event) => event.preventDefault(); // or the box would lose the focus before the click
  }

  find(query) {
    const { names, values, rowsByThing, searched } = this.atlas;
    this.names ??= names.map(fold);
    this.texts ??= rowsByThing.map(([row]) => fold(searched.map((column) => values[column][1][row]).join("\n")));
    const grades = [[], [], [], []];
    this.names.forEach((name, thing) => {
      const tests = [name === query, name.startsWith(query), name.includes(query), this.texts[thing].includes(query)];
      grades[tests.indexOf(true)]?.push(thing);
    });
    return grades.flat();
  }

  look() {
    const { atlas } = this, query = fold(this.input.value).trim();
    const found = query ? this.find(query) : [];
    this.matches = found.slice(0, MOST_LISTED);
    this.list.replaceChildren(...this.matches.map((thing, place) => {
      const [row] = atlas.rowsByThing[thing], texts = atlas.searched.map((column) => atlas.values[column][1][row]);
      const hint = texts.find((text) => fold(text).includes(query)) ?? atlas.shapes[atlas.square[row]] ?? "";
      const parts = [element("bdi", "name", atlas.names[thing]), element("bdi", "hint", hint)];
      const option = element("div", "option", parts, { id: `match-${place}`, role: "option" });
      option.onclick = () => this.choose(thing);
      return option;
    }));
    const among = atlas.partial ? ` among the ${atlas.names.length.toLocaleString("en")} shown` : "";
    this.count.textContent = `${found.length.toLocaleString("en")} ${found.length === 1 ? "match" : "matches"}${among}`;
    this.activate(0);
    this.open(Boolean(query));
    this.onMatch(found);
  }

  press(event) {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key], count = this.matches.length;
    if (event.isComposing) return;
    if (event.key === "Escape") this.clear();
    else if (step && this.menu.hidden) this.look();
    else if (step && count) this.activate((this.active + step + count) % count);
    else if (event.key === "Enter" && count) this.choose(this.matches[this.active]);
    else return;
    event.preventDefault();
  }

  activate(place) {
    this.active = place;
    [...this.list.children].forEach((option, each) => option.setAttribute("aria-selected", each === place));
    this.input.setAttribute("aria-activedescendant", this.matches.length ? `match-${place}` : "");
  }

  open(isOpen) {
    this.menu.hidden = !isOpen;
    this.input.setAttribute("aria-expanded", isOpen);
  }

  choose(thing) {
    this.open(false);
    this.onChoice(thing);
  }

  clear() {
    this.input.value = "";
    this.look();
  }
}
