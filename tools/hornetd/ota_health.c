// SPDX-License-Identifier: GPL-2.0
/* What the operator of one-time addresses should know. It names no host. */
#include "ota.h"

/* A chain is from yesterday, and for up to an hour after a start from the day before. */
#define CHAIN_AGE_USUAL	2

bool ota_check_settings(const struct daemon *daemon, s64 now __always_unused, struct error *text)
{
	return *daemon->ota.trouble.text &&
	       error_set(text, true, "the kernel refused the settings of [ota] in %s: %s",
			 daemon->layout.config, daemon->ota.trouble.text);
}

bool ota_check_keys(const struct daemon *daemon, s64 now, struct error *text)
{
	const struct ota_node *ota = &daemon->ota;
	u32 today = ota_day(now);

	if (*ota->key_trouble.text)
		return error_set(text, true, "keys for one-time addresses are lacking: %s",
				 ota->key_trouble.text);
	if (*ota->chain_trouble.text)
		return error_set(text, true, "the AS's past keys cannot be erased: %s",
				 ota->chain_trouble.text);
	if (ota->chain_day > today)
		return error_set(text, true,
				 "the AS's keys start on %.10s, and the clock says %s; %s \"hornet%s %s\"",
				 date_text(ota->chain_day * DAY).s, date_text(now).s,
				 "set it or, if it is right, give another router's token to",
				 daemon->layout.option, "ota as import");
	return ota->chain_day && today - ota->chain_day > CHAIN_AGE_USUAL &&
	       error_set(text, true, "the AS's secret is %u days old by the clock, which says %s; %s",
			 today - ota->chain_day, date_text(now).s,
			 "if that is wrong set it now, since each hour erases a day's key");
}

bool ota_check_signer(const struct daemon *daemon, s64 now, struct error *text)
{
	const struct ota_node *ota = &daemon->ota;
	s64 left = certificate_expires(&ota->signer.certificate) - now;
	struct error advice;

	error_format(&advice, "give a token from \"hornet ota as export access\" to \"hornet%s %s\"",
		     daemon->layout.option, "ota as import");
	if (*ota->signer_trouble.text)
		return error_set(text, true, "hosts get no certificates: %s; %s",
				 ota->signer_trouble.text, advice.text);
	if (!ota->has_signer || left >= CERTIFICATE_NOTICE)
		return false;
	return error_set(text, true, "the AS's signing key %s %s%s by the clock, which says %s; %s %s",
			 left > 0 ? "runs out in" : "ran out", duration_text(left).s,
			 left > 0 ? "" : " ago", date_text(now).s,
			 "run \"hornet ota as renew\" where the anchor's secret is, and",
			 advice.text);
}

bool ota_check_ipsec(const struct daemon *daemon, s64 now __always_unused, struct error *text)
{
	const struct ipsec *ipsec = &daemon->ota.ipsec;
	const char *why = *ipsec->peer_trouble.text ? ipsec->peer_trouble.text :
						      ipsec->charon_trouble.text;

	return *why && error_set(text, true, "the access network's IPsec is not kept up: %s", why);
}
