// A second look at memories that have a race.
//
// A history lets one access stand for others, so it finds some race wherever there is one, but not each pair of sites
// that race. That would let a race which is allowed hide one that is not. Here each site has a trail of its own.

enum { DIFFERS = 1, ACROSS_BLOCKS = 2 };
enum { SPAN = 16, NEAR_ELEMENTS = 12, NEAR_THREADS = 5 };

typedef struct Trail {
    struct Trail *next;
    Accesses *accesses;
    u64 value;  // A digest of what it has stored.
    u32 site;
    u16 bytes;  // A bit for each byte of its span.
    u8 values;  // How many different ones it has stored: 0, 1, or 2 for more.
    u8 raced;   // With the store whose value is not yet known.
} Trail;

_Static_assert(sizeof(Trail) <= RECORD, "a record");

static u16 bytes_in(u64 span, u64 start, u64 end) {
    u64 first = MAX(start, span * SPAN) - span * SPAN, last = MIN(end - span * SPAN, SPAN);
    return (1u << last) - (1u << first);
}

static void mark_stores(Engine *e, u32 a, u32 b, u8 bit) { e->request->study->stores[a] |= bit, e->request->study->stores[b] |= bit; }

// A store is made only after it has been noted. So its value is compared at the next access, or when its block rests.
static void compare_stored(Engine *e) {
    if (!e->stored.trails) return;
    u64 start = e->stored.start, end = start + e->sites[e->stored.site].size;
    for (u64 span = start / SPAN; span * SPAN < end; span++) {
        u16 bytes = bytes_in(span, start, end);
        u64 value = 0;
        for (u32 rest = bytes; rest; rest &= rest - 1) value = mix(value, e->stored.data[span * SPAN + __builtin_ctz(rest)]);
        for (Trail *each = e->stored.trails[span]; each; each->raced = 0, each = each->next) {
            int is_same = each->bytes == bytes && each->values == 1 && each->value == value;
            if (each->raced && !is_same) mark_stores(e, each->site, e->stored.site, DIFFERS);
            if (each->site == e->stored.site && each->bytes == bytes && !is_same)
                each->values = each->values ? 2 : 1, each->value = value;
        }
    }
    e->stored.trails = 0;
}

static int is_near(u64 a, u64 b, u64 most) { return a - b + most <= 2 * most; }

// study.py has the same record.
static void log_nearby(Engine *e, Access *now) {
    Study *study = e->request->study;
    Who own = running(e, now->number);
    for (Fault *each = study->races; each < study->races + study->race_count; each++) {
        Who *a = &each->first, *b = &each->second;
        if (each->subject != now->allocation || (own.site != a->site && own.site != b->site) ||
            !is_near(now->offset, each->offset, NEAR_ELEMENTS * now->site->size))
            continue;
        if ((own.block == a->block && is_near(own.thread, a->thread, NEAR_THREADS)) ||
            (own.block == b->block && is_near(own.thread, b->thread, NEAR_THREADS))) {
            u64 record[] = {each - study->races, own.block, own.thread, own.site, now->offset, e->block->floor[now->class]};
            append(&study->nearby, record, sizeof record);
        }
    }
}

static void follow_trail(Engine *e, Trail *trail, Access *now) {
    Site *before = &e->sites[trail->site], *site = now->site;
    u32 widest = now->class == SHARED ? BLOCK : DEVICE;
    if (only_reads(before) && only_reads(site)) return;
    if (is_atomic(before) && is_atomic(site) && MIN(before->scope, site->scope) >= widest) return;
    Accesses *each = trail->accesses;
    for (; each && !races(e, each, now); each = each->next) e->fuel -= 4;
    trail->raced = each && site->action == WRITE && before->action == WRITE;
    if (trail->raced && each->block != e->block->number) mark_stores(e, trail->site, now->number, ACROSS_BLOCKS);
    // What excuses strong accesses is in the history, which a write is about to end.
    if (!each && site->action == WRITE && (before->traits | site->traits) & STRONG) drop(e, trail->accesses), trail->accesses = 0;
}

static Trail **trails_of(Engine *e, Memory *memory) {
    void **chunk = memory->trails ? 0 : take(e, (memory->size / SPAN + 2) * sizeof(void *));
    if (chunk) *chunk = e->chunks, e->chunks = chunk, memory->trails = (Trail **)(chunk + 1);
    return memory->trails;
}

__attribute__((noinline)) static void study(Engine *e, Memory *memory, u64 start, Access *now) {
    compare_stored(e);
    if (!e->request->study->memories[memory - e->request->memories] || !trails_of(e, memory)) return;
    log_nearby(e, now);
    for (u64 span = start / SPAN, end = start + now->site->size; span * SPAN < end; span++) {
        u16 bytes = bytes_in(span, start, end);
        Trail *own = 0;
        for (Trail *each = memory->trails[span]; each; each = each->next) {
            if (now->class == SHARED && each->accesses && each->accesses->block != e->block->number)
                drop(e, each->accesses), each->accesses = 0, each->values = 0;
            if (!(each->bytes & bytes)) continue;
            Access part = *now;
            u64 at = span * SPAN + __builtin_ctz(each->bytes & bytes);
            part.offset += at - start, part.history = history_in(memory->cells[at >> memory->shift]);
            follow_trail(e, each, &part);
            if (each->site == now->number && each->bytes == bytes) own = each;
        }
        if (!own) {
            if (!(own = take_record(e))) return;
            *own = (Trail){memory->trails[span], .site = now->number, .bytes = bytes};
            memory->trails[span] = own;
        }
        // Only the history learns when a copy in the background ends.
        if (!(now->site->traits & BACKGROUND)) remember(e, &own->accesses, now);
        if (own->accesses && now->site->traits & VOLATILE) own->accesses->follows_fence |= extras_of(e, e->thread)->follows_fence;
    }
    if (now->site->action == WRITE) e->stored = (Stored){memory->trails, memory->data, start, now->number};
}
