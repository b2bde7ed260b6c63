// Who has touched each part of a memory that is written, and whether the next access races with them.
//
// A cell is empty, holds one access, or points to a history. An access is dropped only when another stands for it:
// one that races with everything that it would race with. So no reader is forgotten.

typedef struct Accesses {
    struct Accesses *next;
    u64 block, mask;
    u32 group, stamp, site;
    u8 follows_fence;  // Of a volatile write.
    u8 is_poll;        // One of the reads that end their list, and that can race only with plain writes.
} Accesses;

typedef struct {
    Accesses *write, *reads, *atomics;  // The last plain write, and what came after it.
    Handover *handovers;
    u32 has_narrow_atomic;
} History;

_Static_assert(sizeof(Accesses) <= RECORD && sizeof(History) <= RECORD && sizeof(Handover) <= RECORD, "a record");

// The access that is being made.
typedef struct {
    Site *site;
    u32 number, class, allocation;
    u64 offset;
    History *history;  // Of the cell that it has come to, if that has one.
} Access;

static History *history_in(u64 cell) { return cell & (ONE_READ | ONE_WRITE) ? 0 : (History *)cell; }
static int is_atomic(Site *site) { return site->action >= ATOMIC_READ; }
static int is_narrow(Site *site, u32 class) { return site->scope < (class == SHARED ? BLOCK : DEVICE); }
static int only_reads(Site *site) { return site->action == READ || site->action == ATOMIC_READ; }

static Accesses unpack(Engine *e, u64 cell) {
    u64 who = cell >> THREAD_SHIFT;
    u32 thread = who & ((1u << e->thread_bits) - 1);
    return (Accesses){0, who >> e->thread_bits, bit_of(thread), thread / GROUP, (u32)cell >> STAMP_SHIFT,
                      (u16)(cell >> SITE_SHIFT)};
}

static Accesses mine(Engine *e, Access *now) {
    Thread *t = e->thread;
    return (Accesses){0, e->block->number, bit_of(t->number), t->number / GROUP, t->stamp, now->number};
}

static void push(Engine *e, Accesses **list, Accesses accesses) {
    Accesses *record = take_record(e);
    if (!record) return;
    accesses.next = *list;
    *record = accesses;
    *list = record;
}

static void drop(Engine *e, Accesses *list) {
    for (Accesses *next; list; list = next) next = list->next, give_record(e, list);
}

static void forget(Engine *e, u64 *cell) {
    History *history = history_in(*cell);
    *cell = 0;
    if (!history) return;
    drop(e, history->write), drop(e, history->reads), drop(e, history->atomics);
    give_record(e, history);
}

static History *widen(Engine *e, u64 *cell) {
    History *history = history_in(*cell);
    if (history || !(history = take_record(e))) return history;
    *history = (History){0};
    if (*cell) push(e, *cell & ONE_WRITE ? &history->write : &history->reads, unpack(e, *cell));
    *cell = (u64)history;
    return history;
}

// Where nothing orders blocks, one access of a block that has ended races with all that the rest of a history would.
static void narrow(Engine *e, u64 *cell, u64 ended) {
    History *history = history_in(*cell);
    if (!history || history->atomics) return;
    Accesses *kept = history->write ? history->write : history->reads;
    u64 tag = kept && kept->group < AGENT && !(e->sites[kept->site].traits & STRONG) ? tag_of(e, ended, kept->group * GROUP + __builtin_ctzll(kept->mask), kept->stamp) : 0;
    if (!tag || kept->block != ended) return;
    tag |= kept->site << SITE_SHIFT | (history->write ? ONE_WRITE : ONE_READ);
    forget(e, cell);
    *cell = tag;
}

// Those of the earlier threads that lie outside the running thread's scope.
static u64 beyond(Engine *e, Accesses *earlier, u32 scope) {
    u32 thread = e->thread->number;
    if (scope == DEVICE) return 0;
    if (earlier->block != e->block->number) return earlier->mask;
    if (scope == BLOCK) return 0;
    if (scope == SUBGROUP) return earlier->mask & ~subgroup_mask(e, thread, earlier->group);
    return earlier->group == thread / GROUP ? earlier->mask & ~bit_of(thread) : earlier->mask;
}

#include "strong.h"

static inline int races(Engine *e, Accesses *earlier, Access *now) {
    Site *before = &e->sites[earlier->site], *site = now->site;
    if (only_reads(before) && only_reads(site)) return 0;
    if (before->traits & ASYNCHRONOUS && earlier->block == e->block->number && earlier->stamp < e->block->copied) return 0;
    enum Cause cause = is_atomic(before) && is_atomic(site) ? RACE_OF_SCOPES : RACE;
    u64 mask = cause == RACE && !(e->has_strong && are_flag(e, earlier, site))
                   ? earlier->mask : beyond(e, earlier, MIN(before->scope, site->scope));
    if (mask) mask = unordered(e, now->class, earlier->block, earlier->group, mask, earlier->stamp);
    if (mask && e->has_strong) mask = unexcused(e, earlier, now, mask, &cause);
    if (!mask && cause == RACE && !only_reads(before)) {
        cause = NOT_VISIBLE;
        mask = beyond(e, earlier, site->action == WRITE ? before->reach : MIN(before->reach, site->reach));
    }
    if (likely(!mask)) return 0;
    Who first = {earlier->block, (earlier->group & ~AGENT) * GROUP + __builtin_ctzll(mask), earlier->site};
    if (earlier->group & AGENT) cause = UNFINISHED_COPY;
    report(e, cause, first, running(e, now->number), now->allocation, now->offset, e->has_strong ? likely_flag(e, earlier) : 0);
    return 1;
}

static inline void compare(Engine *e, Accesses *list, Access *now) {
    for (; list && !races(e, list, now); list = list->next) e->fuel -= 4;
}

static void compare_with_reads(Engine *e, Accesses *list, Access *now) {
    int skips_polls = now->site->traits & STRONG && !is_narrow(now->site, now->class);
    for (; list && !(list->is_poll && skips_polls) && !races(e, list, now); list = list->next) e->fuel -= 4;
}

static int is_alike(Engine *e, Accesses *earlier, Access *now) {
    Site *site = &e->sites[earlier->site];
    return earlier->site == now->number || (site->action == now->site->action && site->scope == now->site->scope &&
                                            !((site->traits ^ now->site->traits) & (VOLATILE | TESTED | AWAITED | BACKGROUND)));
}

static inline void remember(Engine *e, Accesses **list, Access *now) {
    Accesses own = mine(e, now), *same = 0;
    for (Accesses *each = *list; each && each->stamp == own.stamp && each->group == own.group && each->block == own.block;
         each = each->next) {
        if (each->mask & own.mask && is_alike(e, each, now)) return;
        if (each->site == own.site) same = each;
    }
    if (same) {
        same->mask |= own.mask;
        return;
    }
    // If nothing orders blocks, whoever comes later is in another block than one of any two.
    Accesses *head = *list;
    if (!e->crosses_blocks && head && head->next && head->block != head->next->block && is_alike(e, head, now) &&
        is_alike(e, head->next, now) && !(now->site->traits & (TESTED | VOLATILE)))
        return;
    while ((head = *list) && is_alike(e, head, now) &&
           !above_floors(e, now->class, head->block, head->group, head->mask, head->stamp)) {
        *list = head->next;
        give_record(e, head);
    }
    push(e, list, own);
}

static inline void note_read(Engine *e, u64 *cell, Access *now) {
    u64 packed = e->tag | now->number << SITE_SHIFT | ONE_READ;
    History *history = history_in(*cell);
    if (!history) {
        if (e->tag && *cell >> STAMP_SHIFT == e->tag >> STAMP_SHIFT) return;
        if (e->tag && (!*cell || (*cell & ONE_READ && *cell >> THREAD_SHIFT == e->tag >> THREAD_SHIFT))) {
            *cell = packed;
            return;
        }
        if (!(history = widen(e, cell))) return;
        if (now->class != SHARED && !e->crosses_blocks && e->widened_count < MOST_WIDENED)
            e->widened[e->widened_count++] = cell;
    }
    now->history = history;
    if (history->write) races(e, history->write, now);
    compare(e, history->atomics, now);
    remember(e, &history->reads, now);
}

static inline void note_write(Engine *e, u64 *cell, Access *now) {
    History *history = now->history = history_in(*cell);
    if (history) {
        compare(e, history->write, now), compare(e, history->reads, now), compare(e, history->atomics, now);
    } else if (*cell && !(e->tag && *cell >> THREAD_SHIFT == e->tag >> THREAD_SHIFT)) {
        Accesses earlier = unpack(e, *cell);
        races(e, &earlier, now);
    }
    forget(e, cell);
    if (likely(e->tag)) *cell = e->tag | now->number << SITE_SHIFT | ONE_WRITE;
    else if ((history = widen(e, cell))) push(e, &history->write, mine(e, now));
}

static void note_atomic(Engine *e, u64 *cell, Access *now) {
    History *history = now->history = widen(e, cell);
    if (!history) return;
    history->has_narrow_atomic |= is_narrow(now->site, now->class);
    compare(e, history->write, now);
    if (!only_reads(now->site)) compare_with_reads(e, history->reads, now);
    if (history->has_narrow_atomic) compare(e, history->atomics, now);
    remember(e, &history->atomics, now);
}

// A volatile write does not stand for the reads of a flag that it is unordered with, since it does not race with them.
static void note_volatile_write(Engine *e, u64 *cell, Access *now) {
    History *history = now->history = widen(e, cell);
    if (!history) return;
    // One that opens a lock is not released by it, so the search for that would go through the whole past in vain.
    if (history->write && !(e->sites[history->write->site].traits & VOLATILE && was_observed(e, history->write, now)))
        races(e, history->write, now);
    compare_with_reads(e, history->reads, now), compare(e, history->atomics, now);
    Accesses *lists[] = {history->write, history->atomics, history->reads}, *polls = history->reads;
    while (polls && !polls->is_poll) polls = polls->next;
    Accesses **end = &history->reads;
    for (u32 list = 0; list < 3; list++)
        for (Accesses *each = lists[list], *next; each && !each->is_poll; each = next) {
            Site *site = &e->sites[each->site];
            next = each->next;
            if (!(site->traits & TESTED) || !above_floors(e, now->class, each->block, each->group, each->mask, each->stamp))
                give_record(e, each);
            else if (site->traits & AWAITED && !is_narrow(site, now->class)) each->is_poll = 1, each->next = polls, polls = each;
            else if (unordered(e, now->class, each->block, each->group, each->mask, each->stamp)) *end = each, end = &each->next;
            else give_record(e, each);
        }
    *end = polls;
    history->write = history->atomics = 0;
    Accesses own = mine(e, now);
    own.follows_fence = extras_of(e, e->thread)->follows_fence;
    push(e, &history->write, own);
}

static u64 cell_count(Memory *memory) { return (memory->size >> memory->shift) + 1; }

enum { PAGE_SHIFT = 11 };

static u64 page_count(Memory *memory) { return (memory->size >> PAGE_SHIFT) + 1; }
static u64 cell_bytes(Memory *memory) { return cell_count(memory) * sizeof(u64) + page_count(memory); }

static void push_all(Engine *e, Accesses **end, Accesses *list) {
    for (; list && (push(e, end, *list), *end); list = list->next) end = &(*end)->next;
}

static u64 duplicate(Engine *e, u64 cell) {
    History *history = history_in(cell), *twin;
    if (!history) return cell;
    if (!(twin = take_record(e))) return 0;
    *twin = (History){0, 0, 0, history->handovers, history->has_narrow_atomic};
    push_all(e, &twin->write, history->write), push_all(e, &twin->reads, history->reads);
    push_all(e, &twin->atomics, history->atomics);
    return (u64)twin;
}

// Cells are as wide as every access so far allows, up to 16 bytes. Pages of them that nothing touches cost nothing.
COLD static int refine(Engine *e, Memory *memory, u64 edges) {
    Memory old = *memory, finer = *memory;
    finer.shift = __builtin_ctzll(edges | 16);
    if (!(finer.cells = take(e, cell_bytes(&finer)))) return 0;
    finer.touched = (u8 *)(finer.cells + cell_count(&finer));
    *memory = finer;
    if (!old.cells) return 1;
    e->widened_count = 0;
    copy(finer.touched, old.touched, page_count(&old));
    for (u64 each = 0; each < cell_count(&finer); each++) {
        u64 cell = old.cells[each >> (old.shift - finer.shift)];
        if (cell) finer.cells[each] = each & ((1 << (old.shift - finer.shift)) - 1) ? duplicate(e, cell) : cell;
    }
    give(e, old.cells, cell_bytes(&old));
    return 1;
}

static void study(Engine *e, Memory *memory, u64 start, Access *now);

// Gives the first cell that the access covers. `now->offset` is in its allocation, and `start` in the memory.
static inline u64 *note(Engine *e, Memory *memory, u64 start, Access *now, void (*each)(Engine *, u64 *, Access *)) {
    u64 size = now->site->size;
    if ((!memory->cells || (start | size) & ((1 << memory->shift) - 1)) && !refine(e, memory, start | size)) return 0;
    e->thread->fenced[now->class] = THREAD;
    memory->touched[start >> PAGE_SHIFT] = memory->touched[(start + size - 1) >> PAGE_SHIFT] = 1;
    if (!likely(!e->request->study)) study(e, memory, start, now);
    u64 *first = memory->cells + (start >> memory->shift);
    for (u64 *cell = first; cell < first + (size >> memory->shift); cell++, now->offset += 1 << memory->shift)
        each(e, cell, now);
    return first;
}
