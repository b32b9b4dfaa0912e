// Requests to the server. Every failure becomes an ApiError whose message is fit to show.
import { authorization, askForKey } from "./key.js";

const PATIENCE = 120_000; // milliseconds
const NO_ANSWER = "The server is not answering. It may be restarting, so try again in a moment.";
// A proxy's errors come as HTML, with no message of ours.
const PROXY_ERRORS = {
  413: "That is larger than the server's proxy accepts.",
  502: NO_ANSWER,
  503: NO_ANSWER,
  504: "The server took too long to answer.",
};

class ApiError extends Error {
  constructor(message, status = 0, details = {}) {
    super(message);
    Object.assign(this, { status, details });
  }
}

function failure({ status, response }) {
  if (status === 401) return new ApiError("The server needs its API key.", status);
  if (response?.error?.message) return new ApiError(response.error.message, status, response.error);
  const explanation = PROXY_ERRORS[status] ?? "The server gave an answer that this page cannot read.";
  return new ApiError(`${explanation} (HTTP ${status})`, status);
}

/** Uses XMLHttpRequest, because fetch() does not report an upload's progress. */
export function api(path, { method = "GET", body, headers, signal, onProgress } = {}) {
  return new Promise((resolve, reject) => {
    const request = new XMLHttpRequest();
    const credentials = authorization();
    request.open(method, `v1/${path}`);
    request.responseType = "json";
    for (const [name, value] of Object.entries({ ...credentials, ...headers })) request.setRequestHeader(name, value);
    if (onProgress) request.upload.onprogress = ({ loaded, total }) => onProgress(total ? loaded / total : 1);
    else request.timeout = PATIENCE; // a large upload may rightly take longer
    request.onload = () => {
      const keyIsUnchanged = credentials.Authorization === authorization().Authorization;
      if (request.status === 401 && keyIsUnchanged) askForKey();
      if (request.status < 300 && request.response) resolve(request.response);
      else reject(failure(request));
    };
    request.onerror = () => reject(new ApiError("The server cannot be reached."));
    request.ontimeout = () => reject(new ApiError(PROXY_ERRORS[504]));
    request.onabort = () => reject(new ApiError("Stopped."));
    signal?.addEventListener("abort", () => request.abort());
    request.send(body);
  });
}

export const documentPath = (name) => `documents/${encodeURIComponent(name)}`;
