/** Steps through the compiler's passes: the program after each, what changed, and why. */

import { bindKeys, button, element, highlighted } from "./dom";
import { Picture } from "./picture";

/** What `arrkernel/api/display.py` sends. */
export interface Passes {
  title: string;
  start: number;
  steps: Step[];
}

interface Step {
  name: string;
  about: string;
  summary: string;
  changed: boolean;
  rules: { name: string; about: string; count: number; where: string }[];
  /** Each starts with `+`, `-` or a space. */
  diff: string[];
  svg: string | null;
}

const MODES = ["Changes", "Program", "Picture"] as const;
type Mode = (typeof MODES)[number];
const LINE_CLASSES: Record<string, string> = { "+": "arr-added", "-": "arr-removed" };

export class Stepper {
  readonly node = element("div", "arr-passes");
  private readonly tabs: HTMLButtonElement[];
  private readonly modes = MODES.map((mode) =>
    button(mode, mode, () => this.show(this.position, mode)),
  );
  private readonly previous = button("‹", "Previous pass", () => this.step(-1));
  private readonly next = button("›", "Next pass", () => this.step(1));
  private readonly caption = element("div", "arr-caption");
  private readonly content = element("div", "arr-step");
  private position = 0;
  private mode: Mode = "Changes";

  constructor(private readonly passes: Passes) {
    this.tabs = passes.steps.map(({ name, changed }, position) => {
      const tab = button(name, name, () => this.show(position));
      tab.classList.toggle("arr-unchanged", !changed);
      return tab;
    });
    const title = element("strong", "arr-title", passes.title);
    this.node.append(
      element("div", "arr-toolbar", title, ...this.modes),
      element("div", "arr-pipeline", this.previous, this.next, ...this.tabs),
      this.caption,
      this.content,
    );
    bindKeys(this.node, {
      ArrowLeft: () => this.step(-1),
      ArrowRight: () => this.step(1),
    });
    this.show(passes.start);
  }

  /** The nearest pass in a direction that changed something, or a position out of range. */
  private neighbour(direction: 1 | -1): number {
    let position = this.position + direction;
    while (this.passes.steps[position]?.changed === false) position += direction;
    return position;
  }

  private step(direction: 1 | -1): void {
    this.show(this.neighbour(direction));
  }

  private show(position: number, mode = this.mode): void {
    const step = this.passes.steps[position];
    if (!step) return;
    [this.position, this.mode] = [position, mode];
    press(this.tabs, position);
    press(this.modes, MODES.indexOf(mode));
    this.previous.setAttribute("aria-disabled", String(this.neighbour(-1) < 0));
    this.next.setAttribute("aria-disabled", String(this.neighbour(1) >= this.tabs.length));
    this.caption.replaceChildren(step.about, element("span", "arr-summary", step.summary));
    const program = mode === "Picture" ? this.picture() : listing(step, mode === "Changes");
    this.content.replaceChildren(program, rules(step));
    const change = program.querySelector<HTMLElement>(".arr-added, .arr-removed");
    program.scrollTop = (change?.offsetTop ?? 0) - program.clientHeight / 3;
  }

  /** A pass that changes nothing sends no picture of its own. */
  private picture(): HTMLElement {
    const steps = this.passes.steps.slice(0, this.position + 1);
    const svg = steps.filter((step) => step.changed).at(-1)?.svg;
    return svg ? new Picture(svg).node : element("p", "arr-hint", "Pictures need Graphviz.");
  }
}

function press(buttons: HTMLButtonElement[], chosen: number): void {
  for (const [position, each] of buttons.entries()) {
    each.setAttribute("aria-pressed", String(position === chosen));
  }
}

function listing(step: Step, asChanges: boolean): HTMLElement {
  const code = element("code", "");
  for (const line of step.diff) {
    const sign = line.charAt(0);
    if (sign === "-" && !asChanges) continue;
    const className = asChanges ? (LINE_CLASSES[sign] ?? "") : "";
    code.append(element("div", className, ...highlighted(line.slice(1) || " ")));
  }
  return element("div", "arr-listing", code);
}

function rules(step: Step): HTMLElement {
  const items = step.rules.map(({ name, about, count, where }) =>
    element(
      "li",
      "",
      element("span", "arr-count", `${count}×`),
      element("span", "arr-rule", name),
      element("span", "arr-where", where),
      element("div", "arr-about", ...about.split("`").map(proseOrCode)),
    ),
  );
  const heading = element(
    "div",
    "arr-heading",
    items.length ? "Rules that fired" : "No rule fired",
  );
  return element("div", "arr-rules", heading, element("ul", "", ...items));
}

function proseOrCode(text: string, position: number): Node | string {
  return position % 2 ? element("code", "", text) : text;
}
