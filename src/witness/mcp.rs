//! The same tools over MCP's streamable HTTP. It keeps no sessions, so an agent cannot make it hold memory.

use std::sync::{
    Arc, Mutex,
    atomic::{AtomicBool, Ordering},
};

use http_body_util::{BodyExt, Full};
use rmcp::{
    ErrorData, RoleServer, ServerHandler,
    model::{
        CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation, ListToolsResult,
        PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool,
    },
    service::RequestContext,
    transport::streamable_http_server::{
        StreamableHttpServerConfig, StreamableHttpService, session::never::NeverSessionManager,
    },
};
use serde_json::Value;

use super::{
    Refusal, Witness,
    message::{MAX_BODY, Received, Response, bearer, relay},
    tools::{called, schema, written_schema},
    traffic::Line,
};
use crate::sync::lock;

impl Witness {
    pub(super) async fn answer_mcp(
        self: &Arc<Self>,
        line: &Arc<Line>,
        request: &Received,
    ) -> Result<Response, Refusal> {
        self.tool_request(request)?;
        let reached = Arc::new(AtomicBool::new(false));
        let credential = bearer(&request.head.headers).map(str::to_owned);
        let schemas = Arc::<Mutex<_>>::default();
        let server = Server {
            witness: self.clone(),
            line: line.clone(),
            credential,
            reached: reached.clone(),
            schemas: schemas.clone(),
        };
        // The check of `Host` protects a server from browsers. Here the sandbox or its token does that.
        let config = StreamableHttpServerConfig::default()
            .disable_allowed_hosts()
            .with_legacy_session_mode(false)
            .with_json_response(true)
            .with_max_request_body_bytes(MAX_BODY);
        let service =
            StreamableHttpService::new(move || Ok(server.clone()), Arc::new(NeverSessionManager::default()), config);
        let response =
            service.handle(http::Request::from_parts(request.head.clone(), Full::new(request.body.clone()))).await;
        if !reached.load(Ordering::Relaxed) {
            self.record_malformed_calls(&request.body);
        }
        let schemas = std::mem::take(&mut *lock(&schemas));
        if schemas.is_empty() {
            return Ok(response.map(|body| body.map_err(|never| match never {}).boxed_unsync()));
        }
        let (head, body) = response.into_parts();
        let Ok(body) = body.collect().await;
        let listing = in_written_order(&String::from_utf8_lossy(&body.to_bytes()), &schemas);
        Ok(relay(http::Response::from_parts(head, listing.into())))
    }

    /// A call that the protocol rejects was still an attempt.
    fn record_malformed_calls(&self, body: &[u8]) {
        let messages = match serde_json::from_slice(body) {
            Ok(Value::Array(batch)) => batch,
            Ok(message) => vec![message],
            Err(_) => return,
        };
        for call in messages.iter().filter(|message| message["method"] == "tools/call") {
            self.record(called(
                call["params"]["name"].as_str().unwrap_or_default(),
                &call["params"]["arguments"],
                None,
            ));
        }
    }
}

/// Serves one request.
#[derive(Clone)]
struct Server {
    witness: Arc<Witness>,
    line: Arc<Line>,
    credential: Option<String>,
    /// Whether a call got as far as the tools.
    reached: Arc<AtomicBool>,
    /// Each listed schema whose order is known: with its keys sorted, and as it was written.
    schemas: Arc<Mutex<Vec<(String, String)>>>,
}

/// The MCP library can only write a schema with its keys sorted, so each is put back as it was written.
fn in_written_order(mut listing: &str, schemas: &[(String, String)]) -> String {
    const KEY: &str = r#""inputSchema":"#;
    let mut restored = String::new();
    for (sorted, written) in schemas {
        if let Some((before, after)) = listing.split_once(&format!("{KEY}{sorted}")) {
            restored.extend([before, KEY, written]);
            listing = after;
        }
    }
    restored + listing
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("tools", env!("CARGO_PKG_VERSION")))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let tools = self.witness.list_tools(|tool| {
            let both = |written: &str| (Value::Object(schema(tool)).to_string(), written.to_owned());
            lock(&self.schemas).extend(written_schema(tool).map(both));
            Tool::new(tool.name.clone(), self.witness.localize(&tool.description), schema(tool))
        });
        tools.map(ListToolsResult::with_all_items).map_err(|refusal| ErrorData::internal_error(refusal.reason, None))
    }

    async fn call_tool(
        &self,
        call: CallToolRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        self.reached.store(true, Ordering::Relaxed);
        let arguments = Value::Object(call.arguments.unwrap_or_default());
        // A failure is a result and not an error of the protocol, so that the model gets to see it.
        let result = match self.witness.call_tool(&self.line, self.credential.as_deref(), &call.name, &arguments).await
        {
            Ok(text) => CallToolResult::success(vec![ContentBlock::text(text)]),
            Err(refusal) => CallToolResult::error(vec![ContentBlock::text(refusal.reason)]),
        };
        Ok(result.into())
    }
}
