/** The plugins that JupyterLab and Notebook load. */

import { indentUnit } from "@codemirror/language";
import type { JupyterFrontEndPlugin } from "@jupyterlab/application";
import {
  EditorExtensionRegistry,
  IEditorExtensionRegistry,
  IEditorLanguageRegistry,
} from "@jupyterlab/codemirror";
import { ILauncher } from "@jupyterlab/launcher";
import { IRenderMimeRegistry } from "@jupyterlab/rendermime";
import { LabIcon } from "@jupyterlab/ui-components";
import logo from "../../arrkernel/logos/logo-svg.svg";
import style from "../style/index.css";
import { futhark } from "./editor/language";
import { languageByMagic } from "./editor/magics";
import { rendererFactory } from "./output/renderer";

const MIME_TYPE = "text/x-futhark";

const editor: JupyterFrontEndPlugin<void> = {
  id: "jupyterlab-arr:editor",
  description: "Edits %%arr cells, the arr kernel's cells and .fut files as Futhark.",
  autoStart: true,
  requires: [IEditorLanguageRegistry, IEditorExtensionRegistry],
  async activate(_, languages: IEditorLanguageRegistry, extensions: IEditorExtensionRegistry) {
    languages.addLanguage({
      name: "futhark",
      displayName: "Futhark",
      mime: MIME_TYPE,
      extensions: ["fut"],
      support: futhark,
    });
    const ipython = await languages.getLanguage("text/x-ipython");
    const python = [ipython?.support ?? [], indentUnit.of("    ")];
    extensions.addExtension({
      name: "jupyterlab-arr:magics",
      factory: ({ inline, model }) =>
        inline && !/gfm|markdown/.test(model.mimeType)
          ? EditorExtensionRegistry.createImmutableExtension(
              languageByMagic({ arr: futhark, python }, model.sharedModel.getSource()),
            )
          : null,
    });
  },
};

const files: JupyterFrontEndPlugin<void> = {
  id: "jupyterlab-arr:files",
  description: "Gives .fut files a type, an icon and a launcher entry.",
  autoStart: true,
  optional: [ILauncher],
  activate(app, launcher: ILauncher | null) {
    const icon = new LabIcon({ name: "jupyterlab-arr:logo", svgstr: logo });
    app.docRegistry.addFileType({
      name: "futhark",
      displayName: "Futhark File",
      extensions: [".fut"],
      mimeTypes: [MIME_TYPE],
      icon,
    });
    launcher?.add({
      command: "fileeditor:create-new",
      category: "Other",
      rank: 3,
      args: {
        fileExt: "fut",
        iconName: icon.name,
        launcherLabel: "Futhark File",
        caption: "Create a new Futhark file",
      },
    });
  },
};

const outputs: JupyterFrontEndPlugin<void> = {
  id: "jupyterlab-arr:outputs",
  description: "Shows pictures that can be explored, and steps through the compiler's passes.",
  autoStart: true,
  requires: [IRenderMimeRegistry],
  activate(_, rendermime: IRenderMimeRegistry) {
    document.head.appendChild(document.createElement("style")).textContent = style;
    rendermime.addFactory(rendererFactory, 0);
  },
};

export default [editor, files, outputs];
