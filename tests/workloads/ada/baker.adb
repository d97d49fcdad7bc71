-- Runs Ada, and C whose name looks like Ada's.
with Mill;

procedure Baker is
   procedure Heat (Ms : Long_Integer) with Import, Convention => C, External_Name => "oven__heat";
begin
   Mill.Grind (200_000_000);
   Heat (40);
end Baker;
