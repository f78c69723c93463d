import {
  ConsoleSpanExporter,
  NodeTracerProvider,
  SimpleSpanProcessor,
} from '@opentelemetry/sdk-trace-node';

const spanProcessors = [new SimpleSpanProcessor(new ConsoleSpanExporter())];
new NodeTracerProvider({ spanProcessors }).register();
