/* The supervisor's side of sbx-mcp, which starts when the sandbox first calls it. */
#pragma once

/* A new connection to it, or -1. */
int sbx_mcp_gateway_connect(void);

/* Has it read again which servers are loaded. */
void sbx_mcp_gateway_refresh(void);
