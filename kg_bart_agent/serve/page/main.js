import { refresh, startBase } from "./base.js";
import { newChat, startChat } from "./chat.js";
import { showLibrary, startDocuments } from "./documents.js";
import { $ } from "./dom.js";
import { startKey } from "./key.js";
import { startSection } from "./section.js";
import { startUploads } from "./uploads.js";

startKey(refresh);
startChat();
startSection();
startDocuments();
startUploads();
startBase();
$("new").onclick = () => {
  showLibrary(false);
  newChat();
};
