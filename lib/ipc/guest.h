/* What the host and sbx-init agree on. ipc/protocol.h lists their messages. */
#pragma once

#define SBX_GUEST_PORT_NAME "sbx.control"
#define SBX_GUEST_SHARE_TAG "share"

/* The serial numbers of the disks. */
#define SBX_GUEST_DISK_IMAGE "image"
#define SBX_GUEST_DISK_TOP "top" /* over the image */
#define SBX_GUEST_DISK_DATA "data-%u"
#define SBX_GUEST_DISK_MODULES "modules"
#define SBX_GUEST_DISK_WRITABLE "writable"

/* In the initramfs: the modules to load, in the order of their names. */
#define SBX_GUEST_BOOT_MODULES "modules"

#define SBX_DOCKER_FOLDER "/var/lib/docker"
#define SBX_GUEST_SKILLS "/run/sbx/skills"
#define SBX_GUEST_CA_BUNDLE "/etc/ssl/certs/ca-certificates.crt"

/* Our own folder in a jail. In a process sandbox it holds these. */
#define SBX_JAIL_FOLDER "/sbx"
#define SBX_JAIL_INIT SBX_JAIL_FOLDER "/init"
#define SBX_JAIL_HOME SBX_JAIL_FOLDER "/home"
#define SBX_JAIL_SKILLS SBX_JAIL_FOLDER "/skills"
#define SBX_JAIL_FILES SBX_JAIL_FOLDER "/files"
#define SBX_JAIL_CA_BUNDLE_NAME "ca-certificates.crt"

#define SBX_AGENT_SOCKET_NAME "ssh-agent.sock"
#define SBX_JAIL_AGENT_SOCKET SBX_JAIL_FILES "/" SBX_AGENT_SOCKET_NAME
#define SBX_GUEST_AGENT_SOCKET "/run/" SBX_AGENT_SOCKET_NAME
#define SBX_AGENT_CONNECTIONS_MAX 128

/* A relayed connection has a slot, and two streams above every command's: this one from the guest,
 * and the next to it. The guest opens the first SBX_RELAYS_MAX slots, and the host the next. */
#define SBX_RELAYS_MAX 512
#define SBX_RELAY_STREAM(slot) (0xc0000000U + 2 * (guint32)(slot))

/* The MCP gateway, on the sandbox's own loopback and above the ports that its kernel hands out. */
#define SBX_MCP_PORT 61900
#define SBX_MCP_URL "http://127.0.0.1:61900/mcp"

/* While `verify` runs, the proxy answers connections from these ports itself, and dials nobody. */
#define SBX_DRY_RUN_PORT_FIRST 65000
#define SBX_DRY_RUN_PORT_LAST 65499

/* A command with id N has the streams N, N + 1 and N + 2, as its descriptors 0, 1 and 2. */
#define SBX_STREAMS_PER_COMMAND 3

/* The status of an action of init's that fails because a path is missing. */
#define SBX_ACTION_NOT_FOUND 66

/* The network, from the range set aside for benchmarks, which no real host uses. */
#define SBX_GATEWAY_ADDRESS "198.18.0.1"
#define SBX_GATEWAY_PROXY_PORT 3128
#define SBX_GUEST_ADDRESS "198.18.0.2"
#define SBX_GUEST_PREFIX 30
#define SBX_GUEST_MTU 65520
