/* SPDX-License-Identifier: GPL-2.0 */
/* hornet.conf. docs/operating.md describes each setting. */
#ifndef HORNET_COMMON_CONFIG_H
#define HORNET_COMMON_CONFIG_H

#include "descriptor.h"
#include "layout.h"
#include "ota_config.h"

#define CONFIG_VERSION		1
#define CONFIG_DEFAULT_USER	"hornet"
#define CONFIG_MAX_IDS		64
#define CONFIG_MAX_GUARDS	8
#define METRICS_DEFAULT_PORT	4683
#define CIRCUIT_PORT_MIN	1024
/* The size of sun_path. */
#define CONFIG_SOCKET_MAX	108
#define CONFIG_TPM_MAX		256

/* What a node makes of the consensus's mark on attested relays. */
enum attested { ATTESTED_IGNORE, ATTESTED_PREFER, ATTESTED_REQUIRE };

struct id_list {
	unsigned int count;
	u32 ids[CONFIG_MAX_IDS];
};

struct config {
	u32 version;
	u32 roles;		/* ROLE_*; with none, the node is only a client */
	bool roles_given;
	u32 port;
	struct in_addr listen4;
	struct in6_addr listen6;
	unsigned int address_count;
	union endpoint addresses[DESCRIPTOR_MAX_ENDPOINTS];
	char nickname[DESCRIPTOR_NAME_MAX + 1];
	char family[DESCRIPTOR_NAME_MAX + 1];
	char user[LOGIN_NAME_MAX];
	char descriptors[PATH_MAX];
	u32 cell_rate, setup_rate, core_rate, max_links, lanes;
	u32 bandwidth;		/* kB/s, or 0 for no limit */
	bool streams;
	u32 max_circuits, neighbour_circuits, dedicated_circuits;
	u32 circuit_memory;	/* 0 to go by the host's memory */
	u32 neighbour_memory;
	bool ipsec;
	u32 circuit_port;
	char charon_socket[CONFIG_SOCKET_MAX];

	bool gateway, gateway_given;
	bool locked;
	char tpm[CONFIG_TPM_MAX];	/* a TCTI, or empty */

	u32 path_length, shortest_path, paths;
	enum attested attested;
	struct pool pool;
	union endpoint socks;	/* without a family, it is off */
	unsigned int guard_count;
	char guards[CONFIG_MAX_GUARDS][HORNET_IDENTITY_STRLEN + 1];

	struct id_list users, groups;

	char authority_user[LOGIN_NAME_MAX];
	u32 authority_port;	/* 0 for the one in the charter */
	u32 relays_per_block;

	bool exit, exit_private;
	u32 exit_bandwidth;
	/* hornetd adds the IP versions while the exit works, which has it published. */
	struct hornet_policy exit_policy;

	struct ota_config ota;

	union endpoint metrics;	/* without a family, they are off */
	bool metrics_exact;

	/* Of the file's settings, without its comments and layout. Set by config_load(). */
	u8 digest[crypto_generichash_BYTES];

	bool log_peers;
	char link_keys[PATH_MAX];	/* the log of them, or empty */
};

/* Messages call the file @name. After a failure, @config means nothing. */
int config_parse(struct config *config, const char *name, const char *text, size_t len,
		 struct error *err);
int config_load(struct config *config, const struct layout *layout, struct error *err);
/* Check a value as the file's parser would, and store it. */
int config_set(struct config *config, const char *section, const char *key, const char *value,
	       struct error *err);

const char *roles_text(u32 roles);

#endif
