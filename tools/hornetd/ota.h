/* SPDX-License-Identifier: GPL-2.0 */
/* hornetd's part in one-time addresses: on a router, and on a host. */
#ifndef HORNETD_OTA_H
#define HORNETD_OTA_H

#include "common/ota_certificate.h"
#include "daemon.h"

/* ota_router.c */
/* An ota-message-ntf with a hid. */
void ota_router_certify(struct daemon *daemon, const struct nl_message *event);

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
