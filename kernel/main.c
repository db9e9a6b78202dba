// SPDX-License-Identifier: GPL-2.0
/* Loading starts nothing: a namespace has no node until an administrator asks for one. */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/module.h>

#include "circuit/stream.h"
#include "netdev/netdev.h"
#include "netlink/netlink.h"
#include "version.h"

static int family = AF_HORNET;
module_param(family, int, 0444);
MODULE_PARM_DESC(family, "The address family's number (default 18)");

static char *backend;
module_param(backend, charp, 0444);
MODULE_PARM_DESC(backend, "portable, aesni, vaes256, vaes512 or armv8 (default: the fastest)");

static int __init hornet_init(void)
{
	int err;

	err = hornet_crypto_init(backend);
	if (err) {
		pr_err("crypto back end %s is unknown or does not work here\n", backend ?: "auto");
		return err;
	}
	err = hornet_inboxes_init();
	if (err)
		goto exit_crypto;
	err = hornet_circuits_init();
	if (err)
		goto exit_inboxes;
	err = hornet_nodes_init();
	if (err)
		goto exit_circuits;
	err = hornet_family_register(family, &hornet_stream_type);
	if (err) {
		if (err != -ENOMEM)
			pr_err("address family %d is taken or out of range\n", family);
		goto exit_nodes;
	}
	err = hornet_devices_register(&hornet_device_link_ops);
	if (err)
		goto exit_family;
	/* Last, since until a node can be started no socket can be made. */
	err = hornet_netlink_register();
	if (err)
		goto exit_devices;

	pr_info("version " HORNET_VERSION ", address family %d, crypto back end %s\n", family,
		hornet_crypto_name());
	return 0;

exit_devices:
	hornet_devices_unregister();
exit_family:
	hornet_family_unregister();
exit_nodes:
	hornet_nodes_exit();
exit_circuits:
	hornet_circuits_exit();
exit_inboxes:
	hornet_inboxes_exit();
exit_crypto:
	hornet_crypto_exit();
	/* modprobe takes EEXIST to mean that the module is loaded already, and reports success. */
	return err == -EEXIST ? -EBUSY : err;
}

static void __exit hornet_exit(void)
{
	hornet_netlink_unregister();
	hornet_devices_unregister();
	hornet_family_unregister();
	hornet_nodes_exit();
	hornet_circuits_exit();
	hornet_inboxes_exit();
	hornet_crypto_exit();
}

module_init(hornet_init);
module_exit(hornet_exit);

MODULE_DESCRIPTION("HORNET anonymous routing");
MODULE_LICENSE("GPL");
MODULE_VERSION(HORNET_VERSION);
