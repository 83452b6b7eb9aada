/** Lets a cell's `%%arr` or `%%python` line override the notebook's language. */

import { Compartment, EditorState, type Extension, Prec } from "@codemirror/state";

const MAGIC = /^\s*(?:%%(?:time|timeit|capture)\b.*\n\s*)*%%(arr|python)(?!\S)/;
const HEAD = 500; // The characters of a cell in which its magics are sought.
const NONE: Extension = [];

export function languageByMagic(languages: Record<string, Extension>, source: string): Extension {
  const languageOf = (text: string) => languages[MAGIC.exec(text)?.[1] ?? ""] ?? NONE;
  const override = new Compartment();
  const follow = EditorState.transactionExtender.of(({ newDoc, startState }) => {
    const language = languageOf(newDoc.sliceString(0, HEAD));
    return language === override.get(startState)
      ? null
      : { effects: override.reconfigure(language) };
  });
  // Of several languages, CodeMirror uses the one with the highest precedence.
  return [Prec.highest(override.of(languageOf(source))), follow];
}
