-- SPDX-License-Identifier: GPL-2.0
-- HORNET's links, for Wireshark 4.4 or later: handshakes, sealed packets, and the frames of
-- shared connections. With hornetd's log of link keys it opens the last two. See docs/wireshark.md.

local PORT = 4676
local PACKET_LEN, FRAME_LEN, HEADER_LEN, TAG_LEN = 1400, 1072, 16, 16
local INITIATION, RESPONSE, COOKIE, SEALED, FRAME = 1, 2, 3, 4, 5
local UDP_LANES = 8

local TYPES = { "Initiation", "Response", "Cookie", "Sealed", "Frame" }
local CELLS = { "Padding", "Setup", "Data", "Probe", "Probe ack", "Opening", "Core" }
local KINDS = { "Hello", "Rekey", "Open", "Data", "Credit", "Close" }

local hornet = Proto("hornet", "HORNET")
hornet.prefs.keylog_file = Pref.string("Log of link keys", "", "The file that link-keys names in hornet.conf")

local problems = {
	malformed = ProtoExpert.new("hornet.malformed", "Malformed", expert.group.MALFORMED, expert.severity.ERROR),
	cut = ProtoExpert.new("hornet.cut", "Cut short by the capture", expert.group.UNDECODED, expert.severity.NOTE),
	no_key = ProtoExpert.new("hornet.no_key", "No key", expert.group.DECRYPTION, expert.severity.NOTE),
	bad_tag = ProtoExpert.new("hornet.bad_tag", "The key does not open it", expert.group.DECRYPTION,
		expert.severity.WARN),
}
hornet.experts = { problems.malformed, problems.cut, problems.no_key, problems.bad_tag }

local fields = {}

-- A layout is a list of parts. One without a field must be zeros.
local function number(name, label, len, format, names)
	local field = ProtoField["uint" .. 8 * len]("hornet." .. name, label, format or base.DEC, names)
	table.insert(fields, field)
	return { field = field, len = len }
end

local function bytes(name, label, len)
	local field = ProtoField.bytes("hornet." .. name, label)
	table.insert(fields, field)
	return { field = field, len = len }
end

local function zero(len)
	return { len = len }
end

local packet_type = number("type", "Type", 1, base.DEC, TYPES)
local flags = number("flags", "Flags", 1, base.HEX)
local receiver = number("receiver", "Receiver", 4, base.HEX)
local ephemeral = bytes("ephemeral", "Ephemeral key", 32)
local cookie = bytes("cookie", "Cookie", 16)
local lane = number("lane", "Lane", 1)
local counter = number("counter", "Counter", 8)
local ciphertext = bytes("ciphertext", "Ciphertext")
local tag = bytes("tag", "Tag", TAG_LEN)

local SEALED_HEADER = { packet_type, lane, zero(2), receiver, counter }
local HANDSHAKES = {
	[INITIATION] = {
		packet_type, flags, zero(2), number("sender", "Sender", 4, base.HEX), ephemeral,
		bytes("static", "Link key, encrypted", 48), bytes("hello", "Payload, encrypted", 32), cookie,
		bytes("solution", "Solution", 8), bytes("mac", "MAC", 16),
	},
	[RESPONSE] = { packet_type, flags, zero(2), receiver, ephemeral, bytes("welcome", "Payload, encrypted", 32) },
	[COOKIE] = {
		packet_type, flags, zero(2), receiver, bytes("echo", "Echo", 16), cookie,
		number("bits", "Puzzle bits", 1),
	},
}

local fs, gamma = bytes("cell.fs", "Forwarding segment", 32), bytes("cell.gamma", "Gamma", 16)
local alpha = bytes("cell.alpha", "Alpha", 32)
local beta, sphinx_beta = bytes("cell.beta", "Beta", 288), bytes("cell.sphinx_beta", "Beta", 336)
local probe = { number("cell.flags", "Flags", 1, base.HEX), zero(1359) }

local CHDR = {
	number("cell.version", "Version", 1), number("cell.type", "Type", 1, base.DEC, CELLS), zero(2),
	number("cell.onion_key", "Onion key id", 4),
}
local AFTER_CHDR = {
	Padding = {},
	Setup = {
		alpha, gamma, sphinx_beta, bytes("cell.fs_payload", "FS payload", 336),
		bytes("cell.sphinx_payload", "Sphinx payload", 640),
	},
	Data = { fs, gamma, beta, bytes("cell.body", "Body", 1024) },
	Probe = probe,
	["Probe ack"] = probe,
	Opening = { fs, gamma, beta },
	Core = { alpha, gamma, sphinx_beta, bytes("cell.core_payload", "Payload", 976) },
}

local FRAME_HEAD = {
	number("frame.kind", "Kind", 1, base.DEC, KINDS), number("frame.flags", "Flags", 1, base.HEX), zero(2),
	number("frame.circuit", "Circuit", 4, base.HEX), number("frame.value", "Value", 4), zero(4),
}
local FRAME_PAYLOADS = {
	Hello = { bytes("frame.answered", "Tag of the hello that it answers", 16) },
	Rekey = { number("frame.next_lane", "Next lane", 1) },
	Data = { bytes("frame.body", "Body", 1024) },
}

hornet.fields = fields

-- Returns where the layout ends.
local function add_layout(tree, range, at, layout)
	for _, part in ipairs(layout) do
		local piece = range(at, part.len)
		if part.field then
			tree:add(part.field, piece)
		elseif piece:raw():find("[^\0]") then
			tree:add_tvb_expert_info(problems.malformed, piece, "Bytes that must be zero are not")
		end
		at = at + part.len
	end
	return at
end

-- Wireshark 4.4 gives Lua no cipher, so AES-GCM is OpenSSL's, through luaossl.
local has_cipher, cipher = pcall(require, "openssl.cipher")

-- Lists of keys by receiver, since two links may draw the same. The log grows during a live capture.
local keys, log_read, log_trouble = {}, 0, nil

local function read_log()
	local file, trouble = io.open(hornet.prefs.keylog_file, "rb")
	log_trouble = trouble
	if not file then
		return
	end
	file:seek("set", log_read)
	for line in (file:read("a") or ""):gmatch("[^\n]*\n") do
		local index, key = line:match("^HORNET_LINK_1 (%x+) (%x+)%s*$")
		if index and #index == 8 and #key == 32 then
			index = tonumber(index, 16)
			keys[index] = keys[index] or {}
			table.insert(keys[index], Struct.fromhex(key))
		end
		log_read = log_read + #line
	end
	file:close()
end

function hornet.init()
	keys, log_read, log_trouble = {}, 0, nil
end

local function multiply(a, b)
	-- In GCM's field, on pairs of 64-bit halves.
	local high, low, a_high, a_low = 0, 0, a[1], a[2]
	for _, half in ipairs(b) do
		for bit = 63, 0, -1 do
			if half >> bit & 1 == 1 then
				high, low = high ~ a_high, low ~ a_low
			end
			a_high, a_low = a_high >> 1 ~ (a_low & 1) * (0xe1 << 56), a_low >> 1 | a_high << 63
		end
	end
	return { high, low }
end

-- luaossl takes no associated data. GHASH is linear, so the header's share of the tag can be
-- taken out instead: header * H^(blocks + 2), and its length, in the last block, times H.
local function tag_without_header(key, header, len, whole_tag)
	local h = { string.unpack(">i8i8", cipher.new("aes-128-ecb"):encrypt(key, nil, false):final(("\0"):rep(16))) }
	local share, power, exponent = { string.unpack(">i8i8", header) }, h, (len + 15) // 16 + 2
	h[3], share[3] = nil, nil
	while exponent > 0 do
		share = exponent & 1 == 1 and multiply(share, power) or share
		power, exponent = multiply(power, power), exponent >> 1
	end
	local length = multiply(h, { 8 * HEADER_LEN, 0 })
	local high, low = string.unpack(">i8i8", whole_tag)
	return string.pack(">i8i8", high ~ share[1] ~ length[1], low ~ share[2] ~ length[2])
end

local function open_with(key, packet)
	local header, sealed = packet:sub(1, HEADER_LEN), packet:sub(HEADER_LEN + 1, -TAG_LEN - 1)
	local gcm = cipher.new("aes-128-gcm"):decrypt(key, header:sub(2, 2) .. "\0\0\0" .. header:sub(9, 16))
	gcm:setTag(tag_without_header(key, header, #sealed, packet:sub(-TAG_LEN)))
	return gcm:final(sealed)
end

-- The content, or nil. Without a log there is nothing to complain of.
local function open(tree, range)
	local index = range(4, 4):uint()
	if hornet.prefs.keylog_file == "" then
		return nil
	end
	if not keys[index] then
		read_log()
	end
	if not has_cipher or not keys[index] then
		tree:add_proto_expert_info(problems.no_key, not has_cipher and "Opening it needs luaossl (lua-luaossl)" or
			log_trouble or "The log has no key for this receiver")
		return nil
	end
	for _, key in ipairs(keys[index]) do
		local content = open_with(key, range:raw())
		if content then
			return ByteArray.new(content, true):tvb("Opened")()
		end
	end
	tree:add_proto_expert_info(problems.bad_tag)
	return nil
end

-- These three return a few words for the Info column.
local function add_cell(parent, range)
	local tree = parent:add(range, "Cell")
	local at, name = add_layout(tree, range, 0, CHDR), CELLS[range(1, 1):uint()]
	if range(0, 1):uint() ~= 1 or not name then
		tree:add_proto_expert_info(problems.malformed, "Unknown version or type of cell")
		return "Unknown cell"
	end
	-- An opening is too short to be anything else.
	if (name == "Opening") ~= (range:len() < PACKET_LEN - HEADER_LEN - TAG_LEN) then
		tree:add_proto_expert_info(problems.malformed, "This transport carries no such cell")
		return name
	end
	add_layout(tree, range, at, AFTER_CHDR[name])
	return name
end

local function add_frame(parent, range)
	local tree = parent:add(range, "Frame")
	local at, name = add_layout(tree, range, 0, FRAME_HEAD), KINDS[range(0, 1):uint()] or "Unknown"
	if name == "Open" then
		add_cell(tree, range(at, 344))
	end
	add_layout(tree, range, at, FRAME_PAYLOADS[name] or {})
	return name .. " frame"
end

local function add_sealed(tree, range, add_content)
	add_layout(tree, range, 0, SEALED_HEADER)
	tree:add(ciphertext.field, range(HEADER_LEN, range:len() - HEADER_LEN - TAG_LEN))
	tree:add(tag.field, range(range:len() - TAG_LEN))
	local content = open(tree, range)
	return content and add_content(tree, content) or TYPES[range(0, 1):uint()]
end

local function add_packet(tree, range, over_tcp)
	local kind = range(0, 1):uint()
	if over_tcp and kind == FRAME then
		return add_sealed(tree, range, add_frame)
	elseif not over_tcp and kind == SEALED then
		return add_sealed(tree, range, add_cell)
	elseif not over_tcp and HANDSHAKES[kind] then
		add_layout(tree, range, 0, HANDSHAKES[kind])
		return TYPES[kind]
	end
	tree:add_proto_expert_info(problems.malformed, "Unknown type of packet")
	return "Malformed"
end

-- With segmentation offload, one captured datagram holds many packets, as a TCP segment does frames.
local function add_all(tvb, pinfo, root, total, size)
	local names = {}
	pinfo.cols.protocol = "HORNET"
	for at = 0, total - 1, size do
		local captured = math.min(size, tvb:len() - at)
		if captured <= 0 then
			break
		end
		local tree, name = root:add(hornet, tvb(at, captured)), "Malformed"
		if total - at < size then
			tree:add_proto_expert_info(problems.malformed, "A packet has " .. size .. " bytes")
		elseif captured < size then
			tree:add_proto_expert_info(problems.cut)
			name = "Cut short"
		else
			name = add_packet(tree, tvb(at, size), size == FRAME_LEN)
		end
		tree:append_text(", " .. name)
		table.insert(names, name)
	end
	pinfo.cols.info = table.concat(names, ", ")
end

local function starts_frame(tvb)
	return tvb:len() >= 4 and tvb(0, 1):uint() == FRAME and tvb(1, 1):uint() >= UDP_LANES and tvb(2, 2):uint() == 0
end

local function dissect_stream(tvb, pinfo, root)
	local total = tvb:reported_len()
	local whole = total - total % FRAME_LEN
	-- The capture began within a frame. A later segment will start with one.
	if tvb:len() >= 4 and not starts_frame(tvb) then
		return 0
	end
	if whole < total then
		pinfo.desegment_offset = whole
		pinfo.desegment_len = FRAME_LEN - total % FRAME_LEN
	end
	if whole > 0 then
		add_all(tvb, pinfo, root, whole, FRAME_LEN)
	end
	return total
end

local function dissect_datagram(tvb, pinfo, root)
	add_all(tvb, pinfo, root, tvb:reported_len(), PACKET_LEN)
	return tvb:len()
end

local TCP = 2 -- Wireshark's PT_TCP

function hornet.dissector(tvb, pinfo, root)
	return (pinfo.port_type == TCP and dissect_stream or dissect_datagram)(tvb, pinfo, root)
end

-- On other ports, datagrams are known by their size and header. Streams need "Decode As".
hornet:register_heuristic("udp", function(tvb, pinfo, root)
	if tvb:len() < 4 or tvb:reported_len() % PACKET_LEN ~= 0 or tvb(2, 2):uint() ~= 0 or
		tvb(0, 1):uint() < INITIATION or tvb(0, 1):uint() > SEALED or tvb(1, 1):uint() >= UDP_LANES then
		return false
	end
	dissect_datagram(tvb, pinfo, root)
	return true
end)

DissectorTable.get("udp.port"):add(PORT, hornet)
DissectorTable.get("tcp.port"):add(PORT, hornet)
