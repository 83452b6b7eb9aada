/** Making elements. Strings always become text, never markup. */

import { jupyterHighlightStyle } from "@jupyterlab/codemirror";
import { highlightTree } from "@lezer/highlight";
import { futhark } from "../editor/language";

export function element<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  className: string,
  ...children: (Node | string)[]
): HTMLElementTagNameMap[Tag] {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

export function button(text: string, label: string, action: () => void): HTMLButtonElement {
  const made = element("button", "arr-button", text);
  made.title = label;
  made.setAttribute("aria-label", label);
  made.onclick = action;
  return made;
}

/** Gives an element the keyboard while it has the focus, in place of the notebook's shortcuts. */
export function bindKeys(target: HTMLElement, actions: Record<string, () => void>): void {
  target.tabIndex = 0;
  target.dataset.lmSuppressShortcuts = "true";
  target.addEventListener("keydown", (event) => {
    const action = actions[event.key];
    if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    event.stopPropagation();
    action();
  });
}

/** Code in the editor's colours. */
export function highlighted(code: string): (Node | string)[] {
  const pieces: (Node | string)[] = [];
  let done = 0;
  highlightTree(futhark.language.parser.parse(code), jupyterHighlightStyle, (from, to, style) => {
    pieces.push(code.slice(done, from), element("span", style, code.slice(from, to)));
    done = to;
  });
  return [...pieces, code.slice(done)];
}
