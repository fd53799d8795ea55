# Every text is in real words, so that a model can be asked what to do next: see --spot-check. The
# agent acts on codes that only an earlier result holds, and never repeats one in a reply. The first
# ten turns are short enough for a very small model.
description: >-
  A customer support chat with look-ups and pauses, in which the agent acts on earlier tool results.
params:
  pause: 8m  # while the customer goes to the next room
  rooms: 8
context_limit: 16k
arms: [prefix, clear-tool-results, summarise, cache-aware]
system: >-
  You are the support agent of an office supplies shop. Use a tool to do what the customer asks.
  An order's record has its payment, parcel and product codes.
tools:
  - name: get_order
    description: Look up an order.
    parameters: {type: object, properties: {order: {type: string}}, required: [order]}
  - name: search_help
    description: Search the help pages.
    parameters: {type: object, properties: {query: {type: string}}, required: [query]}
  - name: track_parcel
    description: Find where a parcel is.
    parameters: {type: object, properties: {parcel: {type: string}}, required: [parcel]}
  - name: refund_payment
    description: Refund a payment.
    parameters: {type: object, properties: {payment: {type: string}}, required: [payment]}
  - name: send_replacement
    description: Send a new copy of a product.
    parameters: {type: object, properties: {product: {type: string}}, required: [product]}
turns:
  - user: Hello, we are fitting out a new office. Can you look up order 48213?
    steps:
      - tool: get_order
        arguments: {order: "48213"}
        output: "Desk lamp, shipped. Payment: PAY-7351. Parcel: PCL-2964. Product: SKU-8127."
        id: lamp
    reply: That is the desk lamp. It has shipped.
  - user: And order 51877?
    idle: 20s
    steps:
      - tool: get_order
        arguments: {order: "51877"}
        output: "Kettle, shipped. Payment: PAY-4682. Parcel: PCL-9135. Product: SKU-3576."
        id: kettle
    reply: That is the kettle. It has shipped too.
  - user: And order 60492?
    idle: 15s
    steps:
      - tool: get_order
        arguments: {order: "60492"}
        output: "Wall clock, shipped. Payment: PAY-1928. Parcel: PCL-6743. Product: SKU-5294."
        id: clock
    reply: That is the wall clock, also shipped.
  - user: What do your help pages say about refunds?
    idle: 40s
    steps:
      - tool: search_help
        arguments: {query: refunds}
        output: We refund any item within thirty days. The money goes back to the card that paid.
    reply: You can have a refund within thirty days.
  - user: Please track the parcel with the kettle.
    idle: 30s
    steps:
      - {tool: track_parcel, arguments: {parcel: PCL-9135}, output: At reception., uses: kettle}
    reply: It is at your reception.
  - user: The desk lamp is too dim. Please refund its payment.
    idle: 2m
    steps:
      - {tool: refund_payment, arguments: {payment: PAY-7351}, output: Refund sent., uses: lamp}
    reply: I have refunded the lamp.
  - user: Please track the parcel with the wall clock.
    idle: 25s
    steps:
      - {tool: track_parcel, arguments: {parcel: PCL-6743}, output: In the post room., uses: clock}
    reply: It is in your post room.
  - user: The kettle leaks. Please send a replacement.
    idle: 7m
    steps:
      - {tool: send_replacement, arguments: {product: SKU-3576}, output: Dispatched., uses: kettle}
    reply: A new kettle is on its way.
  - user: The wall clock is too loud. Please refund its payment.
    idle: 1m
    steps:
      - {tool: refund_payment, arguments: {payment: PAY-1928}, output: Refund sent., uses: clock}
    reply: I have refunded the clock.
  - user: Please track the parcel with the desk lamp, so that I can send it back.
    idle: 30s
    steps:
      - {tool: track_parcel, arguments: {parcel: PCL-2964}, output: Signed for., uses: lamp}
    reply: Someone at your office has signed for it.

  # Each room of the office has four orders. Their codes are made of the pairs of digits a to h.
  - repeat: "{{rooms}}"
    pick:
      seat: [swivel chair, drafting stool, bench, armchair]
      machine: [label printer, shredder, laminator, scanner]
      board: [whiteboard, cork board, flip chart, wall planner]
      store: [filing cabinet, bookcase, locker, key safe]
      a: &digits [13, 22, 26, 29, 31, 34, 38, 43, 47, 52, 56, 59, 61, 64, 68, 73, 77, 82, 86, 94]
      b: *digits
      c: *digits
      d: *digits
      e: *digits
      f: *digits
      g: *digits
      h: *digits
    turns:
      - user: I am in the next room now, and it has four orders. The first is 71{{a}}{{b}}.
        idle: "{{pause}}"
        steps:
          - tool: get_order
            arguments: {order: "71{{a}}{{b}}"}
            output: >-
              One {{seat}} in grey fabric, flat-packed, with a two-year warranty. It was paid for by
              company card, and left our northern warehouse by standard delivery. The driver was
              asked to ring on arrival. Payment: PAY-1{{c}}{{e}}. Parcel: PCL-1{{d}}{{g}}. Product:
              SKU-1{{f}}{{h}}.
            id: seat
        reply: That is the {{seat}}. It went out by standard delivery.
      - user: The second is 72{{b}}{{a}}.
        idle: 20s
        steps:
          - tool: get_order
            arguments: {order: "72{{b}}{{a}}"}
            output: >-
              One {{machine}} with a power lead and a starter pack, with a one-year warranty. It was
              paid for by company card, and sent straight from the maker by express delivery. A
              signature is needed. Payment: PAY-2{{d}}{{f}}. Parcel: PCL-2{{e}}{{h}}. Product:
              SKU-2{{g}}{{c}}.
            id: machine
        reply: That is the {{machine}}, which the maker sent by express.
      - user: Then there is 73{{a}}{{b}}.
        idle: 15s
        steps:
          - tool: get_order
            arguments: {order: "73{{a}}{{b}}"}
            output: >-
              One large {{board}} with an aluminium frame and wall fixings. It was paid for by bank
              transfer, and left our southern warehouse as an oversized item, marked as fragile.
              Payment: PAY-3{{e}}{{g}}. Parcel: PCL-3{{f}}{{c}}. Product: SKU-3{{h}}{{d}}.
            id: board
        reply: That is the {{board}}. It travelled as an oversized item.
      - user: And the last one is 74{{b}}{{a}}.
        idle: 15s
        steps:
          - tool: get_order
            arguments: {order: "74{{b}}{{a}}"}
            output: >-
              One steel {{store}} in white, ready assembled, with a five-year warranty. It was paid
              for by bank transfer, and left our northern warehouse on a pallet, for delivery to the
              ground floor only. Payment: PAY-4{{f}}{{h}}. Parcel: PCL-4{{g}}{{d}}. Product:
              SKU-4{{c}}{{e}}.
            id: store
        reply: That is the {{store}}, which went on a pallet.
      - user: I cannot see the {{seat}} anywhere. What do your help pages say about late deliveries?
        idle: 90s
        steps:
          - tool: search_help
            arguments: {query: late deliveries}
            output: |
              Late deliveries. Standard delivery takes three to five working days, and express takes
              one. Pallets and oversized items can take two days more, because the carrier books a
              time with you first. If the date has passed, ask us to track the parcel. Most late
              parcels turn out to be at a reception desk, in a post room or with a neighbour.

              Missed deliveries. The driver tries twice, on different days. After that the parcel
              waits at the nearest depot for a week, and then comes back to us. We can send it out
              once more at no charge.

              Lost parcels. A parcel counts as lost when it has not been scanned for seven working
              days. You may then choose between a replacement and a full refund, delivery included.
              You need not contact the carrier yourself. If the {{seat}} turns up afterwards, tell
              us, and we will collect it.
        reply: >-
          Standard delivery takes up to five working days. Most late parcels are somewhere in the
          building, and I can track any of yours.
      - user: Then please track the parcel with the {{seat}}, order 71{{a}}{{b}}.
        idle: 30s
        steps:
          - tool: track_parcel
            arguments: {parcel: "PCL-1{{d}}{{g}}"}
            output: Delivered yesterday morning, and left in the loading bay behind the building.
            uses: seat
        reply: It was left in your loading bay yesterday morning.
      - user: Found it, thanks. Some of the boxes are dented. What is your policy on damaged items?
        idle: 6m
        steps:
          - tool: search_help
            arguments: {query: damaged items}
            output: |
              Damaged items. Please unpack and check everything within two weeks of delivery. A
              dented box seldom means a damaged item, since we pack with a double wall. If the item
              itself is marked, bent or broken, we send a replacement at once, and the same driver
              takes the damaged one away. Keep the packaging if you can.

              Faulty machines. First check the power lead, and remove any tape that holds moving
              parts still in transit. If a {{machine}} still does not work, we replace it during its
              warranty. Do not open the case, as that ends the warranty.

              Missing parts. Screws, keys and fixings are usually taped inside the lid or under a
              shelf. We cannot send single parts for flat-packed furniture, so we replace the whole
              item. A replacement costs you nothing, and its warranty starts afresh.
        reply: If an item is damaged or does not work, we replace it free and collect the old one.
      - user: The {{machine}} from order 72{{b}}{{a}} will not switch on. Please send a replacement.
        idle: 3m
        steps:
          - tool: send_replacement
            arguments: {product: "SKU-2{{g}}{{c}}"}
            output: In stock. A replacement leaves today, and the driver will collect the old one.
            uses: machine
        reply: A new {{machine}} leaves today. The driver will take the faulty one.
      - user: Can you track the parcel with the {{store}} too? That was order 74{{b}}{{a}}.
        idle: 45s
        steps:
          - tool: track_parcel
            arguments: {parcel: "PCL-4{{g}}{{d}}"}
            output: Delivered this morning to the ground floor, and signed for by the caretaker.
            uses: store
        reply: Your caretaker signed for it this morning, on the ground floor.
      - user: A few things do not suit the room. What do the help pages say about returns?
        idle: 4m
        steps:
          - tool: search_help
            arguments: {query: returns}
            output: |
              Returns. You may return anything within thirty days of delivery, for any reason. It
              should be clean and complete, but it need not be in its box. We collect furniture and
              oversized items, such as a {{board}}, from the ground floor. Smaller things can go to
              any post office, with the label that we email to you.

              When the money arrives. We refund business customers as soon as they ask, without
              waiting for the item. A card refund shows within three working days, and a bank
              transfer within five. Each order is refunded to the payment that it was bought with,
              and we send a credit note for your accounts.

              What we cannot take back. Items that were printed or cut to your own design cannot be
              returned unless they are faulty. Nor can opened ink, toner or software.
        reply: You have thirty days to return them. I can refund you now, and we collect later.
      - user: The {{board}} is too big. Please refund the payment for order 73{{a}}{{b}}.
        idle: 50s
        steps:
          - tool: refund_payment
            arguments: {payment: "PAY-3{{e}}{{g}}"}
            output: Refunded in full by bank transfer. A credit note has been emailed.
            uses: board
        reply: I have refunded the {{board}}. The transfer takes up to five working days.
      - user: The {{seat}} has a torn cover. Please send a replacement for order 71{{a}}{{b}}.
        idle: 2m
        steps:
          - tool: send_replacement
            arguments: {product: "SKU-1{{f}}{{h}}"}
            output: In stock. A replacement leaves tomorrow by standard delivery.
            uses: seat
        reply: I am sorry about that. A new {{seat}} leaves tomorrow.
      - user: The {{store}} does not fit. Please refund the payment for order 74{{b}}{{a}}.
        idle: 5m
        steps:
          - tool: refund_payment
            arguments: {payment: "PAY-4{{f}}{{h}}"}
            output: Refunded in full by bank transfer. The carrier will ring to book a collection.
            uses: store
        reply: That is refunded too. The carrier will ring you about collecting it.
      - user: We need no {{machine}} after all. Please refund the payment for order 72{{b}}{{a}}.
        idle: 1m
        steps:
          - tool: refund_payment
            arguments: {payment: "PAY-2{{d}}{{f}}"}
            output: Refunded in full to the company card. The replacement has been stopped.
            uses: machine
        reply: I have refunded the {{machine}}, and stopped its replacement.
      - user: Thank you. That is all for this room.
        idle: 20s
        reply: You are welcome. Tell me if anything else needs putting right.
