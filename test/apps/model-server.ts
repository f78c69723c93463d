import { text } from 'node:stream/consumers';
import { listen } from '../client/support.js';

const event = (delta, finish_reason = null) =>
  `data: ${JSON.stringify({ id: 'c', choices: [{ index: 0, delta, finish_reason }] })}\n\n`;

/** One streamed answer. */
export class Answer {
  constructor(readonly response) {}

  delta(delta) {
    if (!this.response.headersSent)
      this.response.writeHead(200, { 'content-type': 'text/event-stream' });
    this.response.write(event(delta));
    return this;
  }

  say(...chunks) {
    for (const content of chunks) this.delta({ content });
    return this;
  }

  /** The arguments come in two pieces, as they do from real models. */
  call(name, input, index = 0) {
    const json = JSON.stringify(input);
    const id = `call_${index}`;
    this.delta({ tool_calls: [{ index, id, function: { name, arguments: json.slice(0, 5) } }] });
    return this.delta({ tool_calls: [{ index, function: { arguments: json.slice(5) } }] });
  }

  end(reason = 'stop', usage?) {
    const counts = usage ? `data: ${JSON.stringify({ id: 'c', choices: [], usage })}\n\n` : '';
    this.response.end(`${event({}, reason)}${counts}data: [DONE]\n\n`);
  }

  /** A whole body in place of a stream. */
  send(status, body, type = 'application/json') {
    this.response.writeHead(status, { 'content-type': type, 'retry-after-ms': '1' });
    this.response.end(typeof body === 'string' ? body : JSON.stringify(body));
  }

  refuse(status, message) {
    this.send(status, { error: { message } });
  }
}

/** An OpenAI-compatible endpoint that plays its script, and then repeats the last step. */
export async function startModel(...script: ((answer: Answer) => unknown)[]) {
  const requests = [];
  const server = await listen(async (request, response) => {
    const { url, headers } = request;
    const count = requests.push({ url, headers, ...JSON.parse(await text(request)) });
    await script[Math.min(count, script.length) - 1](new Answer(response));
  });
  return { requests, url: `http://${server.address.replace('/acp', '/v1/')}` };
}
