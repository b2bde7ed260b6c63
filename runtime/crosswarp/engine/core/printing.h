// CUDA's printf. The core gathers the format and what it refers to, and logs.py spells the text.

static u8 byte_at(Engine *e, u64 address, u32 site) {
    Allocation *allocation = allocation_at(e, address);
    if (!holds(allocation, offset_in(address), 1)) return cw_miss(e, address, site), 0;
    Memory *memory = allocation->memory;
    return (memory->space == PRIVATE ? e->variables : memory->data)[allocation->offset + offset_in(address)];
}

static int is_among(u8 letter, const char *letters) {
    while (*letters && *letters != letter) letters++;
    return *letters;
}

static void log_string(Engine *e, u64 address, u64 most, u32 site) {
    for (u8 letter; most-- && (letter = byte_at(e, address++, site));) append(&e->request->printed, &letter, 1);
    append(&e->request->printed, "", 1);
}

// Each argument is aligned to its own size.
static u64 next_argument(Engine *e, u64 *address, u32 size, u32 site) {
    u64 bits = 0;
    *address += -*address % size;
    for (u32 byte = 0; byte < size; byte++) bits |= (u64)byte_at(e, (*address)++, site) << 8 * byte;
    append(&e->request->printed, &bits, sizeof bits);
    return bits;
}

// Logs the format, then 8 bytes for each argument, and after those of a `%s` its text. Gives the number of arguments.
COLD u32 cw_print(Engine *e, u64 format, u64 arguments, u32 site) {
    u32 count = 0;
    e->fuel -= 256;
    log_string(e, format, -1, site);
    for (u8 letter; (letter = byte_at(e, format++, site));) {
        if (letter != '%') continue;
        u64 precision = -1;
        int is_wide = 0;
        while (is_among(letter = byte_at(e, format++, site), "-+ #0123456789.*hlLjzt")) {
            is_wide |= is_among(letter, "ljzt");
            if (letter == '.') precision = 0;
            else if (letter == '*') {
                int number = next_argument(e, &arguments, 4, site);
                count++;
                if (!precision) precision = number;
            } else if (precision != -1 && letter >= '0' && letter <= '9') precision = 10 * precision + letter - '0';
        }
        if (!letter) break;
        if (!is_among(letter, "cdiouxXaAeEfFgGps")) continue;
        u64 bits = next_argument(e, &arguments, is_wide || !is_among(letter, "cdiouxX") ? 8 : 4, site);
        count++;
        if (letter == 's') log_string(e, bits, bits ? precision : 0, site);
    }
    return count;
}
