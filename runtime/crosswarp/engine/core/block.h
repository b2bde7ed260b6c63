// Run the threads of one block, each until it must wait.
//
// Lanes are not in step. They meet only at subgroup operations, where those at the earliest point of the program go
// first. Since points are numbered in structured order, lanes that parted at a branch are together again after it.

static void resume(Engine *e, Thread *t) {
    Request *r = e->request;
    u8 *frame = frame_of(e, t);
    e->thread = t;
    e->variables = frame + r->frame_bytes;
    e->offer = offers_of(e, t);
    e->spinning = t->spins, e->yielding = 0;
    copy(e->special + LOCAL_ID, e->positions[t->number], sizeof *e->positions);
    copy(e->special + ACTIVE, t->active, sizeof t->active);
    e->special[FLAT_ID] = t->number;
    e->fuel -= 24 + (t->point ? 0 : r->straight_steps);
    retag(e);
    t->point = r->code(e, frame, e->variables, t->point);
    Site *site = t->point ? &e->sites[r->points[t->point]] : 0;
    t->state = !site ? ENDED : site->action == POLL ? SPINNING : site->meets == BLOCK ? AT_BLOCK
               : site->traits & NAMED ? AT_MASK : AT_SUBGROUP;
    t->party = t->state == SPINNING ? 0 : t->point;
    t->spins = e->spinning && t->state != SPINNING;
}

// Gives whether a lane spins. The others wait for it, unless they are independent, or all else is stuck.
static int run_subgroup(Engine *e, u32 start) {
    Thread *first = e->block->threads + start;
    u32 count = MIN(e->width, e->threads - start), shuffle = e->block->shuffle & (e->width - 1);
    for (;;) {
        int spins = 0, meets = 0, masks = 0, impatient = e->is_impatient || e->is_independent;
        for (u32 turn = 0; turn < e->width && e->fuel >= 0; turn++) {
            if ((turn ^ shuffle) >= count) continue;
            Thread *t = first + (turn ^ shuffle);
            int had_spun = t->state == SPINNING;
            if (t->state <= SPINNING) resume(e, t);
            impatient &= had_spun || t->state != SPINNING;
            spins |= t->state == SPINNING;
            meets |= t->state == AT_SUBGROUP;
            masks |= t->state == AT_MASK;
        }
        if (masks && e->fuel >= 0 && meet_by_masks(e, first, first + count)) {
            if (spins) return spins;
            continue;
        }
        if (e->fuel < 0 || !meets || (spins && (!impatient || e->is_preempted))) return spins;
        if (!meet_in_subgroup(e, first, first + count)) return spins;
        if (spins) return e->is_impatient &= e->is_independent, spins;
    }
}

static u64 mix_bytes(Engine *e, u64 hash, u8 *data, u64 bytes) {
    for (u64 at = 0, word; at + sizeof word <= bytes; at += sizeof word) copy(&word, data + at, sizeof word), hash = mix(hash, word);
    e->fuel -= bytes / 4;
    return hash;
}

// Of all that decides what the block does next.
static u64 fingerprint(Engine *e) {
    u64 hash = mix_bytes(e, e->changes, e->block->frames, e->threads * e->frame_stride);
    for (Thread *t = e->block->threads; t < e->block->threads + e->threads; t++) hash = mix(hash, (u64)t->state << 32 | t->point);
    for (Memory *each = e->request->memories; each < e->request->memories + e->request->memory_count; each++)
        if (each->space == SHARED) hash = mix_bytes(e, hash, each->data, each->size);
    return hash;
}

enum Rest { DONE, STUCK, TIRED };
enum { TURNS_OF_SPINNING = 256 };

// A block is stuck when its spinning has brought it back to a state that it was in: only another block can help it.
static enum Rest run_block(Engine *e) {
    u64 earlier = 0, turns = 0, quiet_turns = 0, changes = e->changes;
    while (e->fuel >= 0) {
        int spins = 0;
        for (u32 turn = 0; turn < 1u << e->thread_bits; turn += e->width) {
            u32 start = (turn ^ e->block->shuffle) & -e->width;
            if (start < e->threads) spins |= run_subgroup(e, start);
        }
        if (e->fuel < 0) break;
        if (e->is_preempted) return e->is_preempted = 0, TIRED;
        int met = e->has_counts && meet_by_counts(e);
        if (!spins) {
            if (met || meet_in_block(e)) continue;
            e->request->is_cut_short |= first_alive(e->block->threads, e->block->threads + e->threads) != 0;
            break;
        }
        if (++turns >= TURNS_OF_SPINNING) return TIRED;
        if (changes != e->changes) {
            changes = e->changes, earlier = quiet_turns = 0;
            continue;
        }
        u64 now = fingerprint(e);
        if (now == earlier) return STUCK;
        if (quiet_turns++, !(quiet_turns & (quiet_turns - 1))) earlier = now;
    }
    return DONE;
}
