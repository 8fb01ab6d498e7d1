// A Mastra agent, with its exporter for Phoenix. It needs Node 22.
import { ArizeExporter } from "@mastra/arize";
import { Agent } from "@mastra/core/agent";
import { Mastra } from "@mastra/core/mastra";
import { createTool } from "@mastra/core/tools";
import { Observability } from "@mastra/observability";
import { z } from "zod";

const { TASK, OUTCOME, OPENAI_BASE_URL, OTEL_EXPORTER_OTLP_TRACES_ENDPOINT } = process.env;
const cancel_order = createTool({
  id: "cancel_order",
  description: "Cancel an order.",
  inputSchema: z.object({ order_id: z.string() }),
  execute: async ({ order_id }) => {
    if (OUTCOME === "fail") throw new Error("The order service is unavailable");
    return { order_id, status: "cancelled" };
  },
});
const shop = new Agent({
  id: "shop",
  name: "Shop",
  instructions: "You help a shop's customers.",
  model: { id: "local/gpt-4o-mini", url: OPENAI_BASE_URL, apiKey: "none" },
  tools: { cancel_order },
});
const exporter = new ArizeExporter({ endpoint: OTEL_EXPORTER_OTLP_TRACES_ENDPOINT });
const observability = new Observability({ configs: { phoenix: { serviceName: "shop", exporters: [exporter] } } });
const mastra = new Mastra({ agents: { shop }, observability, logger: false });
await mastra.getAgent("shop").generate(TASK);
await mastra.shutdown();
