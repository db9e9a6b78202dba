/* SPDX-License-Identifier: GPL-2.0 */
/* hornetd's part in one-time addresses: on a router, and on a host. */
#ifndef HORNETD_OTA_H
#define HORNETD_OTA_H

#include "common/ota_certificate.h"
#include "daemon.h"

/* ota_router.c */
void ota_router_start(struct daemon *daemon);
void ota_router_reload(struct daemon *daemon);
void ota_router_tick(struct daemon *daemon, bool jumped);
/* An ota-message-ntf with a hid. */
void ota_router_certify(struct daemon *daemon, const struct nl_message *event);

/* ota_keys.c */
/* Keep the kernel's AS keys and cover keys in step with the files and the day. */
void ota_keys_upkeep(struct daemon *daemon);
/* The stored AS, if it is the one that the settings name. The caller wipes @as. */
int ota_keys_load_as(const struct daemon *daemon, struct ota_as *as, struct error *err);

/* ota_ipsec.c */
/* Decide whether the parent needs a keeper for the access network. */
void ota_ipsec_prepare(struct daemon *daemon);
/* Whether that keeper will do for new settings. */
int ota_ipsec_check(const struct daemon *daemon, const struct config *config, struct error *err);
void ota_ipsec_update(struct daemon *daemon);
void ota_ipsec_withdraw(struct daemon *daemon);

/* ota_health.c. Checks for health.c. */
bool ota_check_settings(const struct daemon *daemon, s64 now, struct error *text);
bool ota_check_keys(const struct daemon *daemon, s64 now, struct error *text);
bool ota_check_signer(const struct daemon *daemon, s64 now, struct error *text);
bool ota_check_ipsec(const struct daemon *daemon, s64 now, struct error *text);

/* ota_listener.c */
/* Publish this node's new certificate, and keep it published. NULL withdraws it. */
void ota_listener_publish(struct daemon *daemon, const struct ota_certificate *certificate);
/*
 * The certificate that @identity has published, which is yet to be checked. Returns 0,
 * -EINPROGRESS while the directory is being asked, or a positive enum hornet_reason.
 * The caller asks again a little later.
 */
int ota_listener_find(struct daemon *daemon, const u8 *identity, uid_t uid,
		      struct ota_certificate *certificate);
/* That certificate has led nowhere, so fetch it again. It is still given meanwhile. */
void ota_listener_doubt(struct daemon *daemon, const u8 *identity, uid_t uid);

#endif
